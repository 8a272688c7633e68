package crio

import (
	"context"
	"errors"

	"okenode/bootstrap/step"
	"okenode/probes/crioconf"
	"okenode/probes/host"
	"okenode/probes/result"
)

// This file decides when a change of routing must wait for the next boot, and keeps the old routing until then.

// containerObstacle says which containers the change would lose, or returns "".
func containerObstacle(h *host.Host, change routingChange) string {
	if h.Containers() > 0 {
		return "containers run"
	}
	if change.lowLevel && len(h.Monitors()) > 0 {
		return "Docker or containerd runs containers, which must not start at boot"
	}
	return ""
}

// obstacle says why the daemon must not change the routing now, or returns "".
func (s Step) obstacle(ctx context.Context, h *host.Host, crio host.Unit, change routingChange) (string, error) {
	if obstacle := containerObstacle(h, change); obstacle != "" {
		return obstacle, nil
	}
	joined, unreadable := s.Kubelet.Joined()
	mayBeNode := joined || unreadable != nil
	if !mayBeNode || cannotStart(crio) {
		return "", nil
	}
	kubelet, err := h.Unit(ctx, "kubelet.service")
	if kubelet.Live() {
		return "kubelet can start a container at any moment", err
	}
	return "", err
}

func pending(change routingChange, obstacle string) result.Finding {
	return result.Warning.
		Because(ReasonRuntimeChangePending, "%s; this waits for the next boot, as %s", change.summary, obstacle)
}

// CheckRestart returns a finding as its error if CRI-O would lose containers by starting with its files as they are.
func (s Step) CheckRestart(ctx context.Context, h *host.Host) error {
	current, err := readSetup(h)
	if err != nil {
		return err
	}
	crio, err := h.Unit(ctx, unit)
	if err != nil {
		return err
	}
	change := s.runningRouting(ctx, h, crio, current).changeTo(s.routingOf(h, current))
	if change.none() || h.Containers() == 0 {
		return nil
	}
	return result.Blocked.Because(ReasonRuntimeChangePending,
		"CRI-O is not restarted, as it would lose the containers that run: by its files, %s", change.summary).
		Fix("Reboot the drained node, or undo that change in /etc/crio. The upgrade then continues by itself.").Err()
}

// requireNoContainers makes each change check again, as a container may have started since the plan.
func requireNoContainers(changes []step.Change) {
	for i, change := range changes {
		changes[i].Apply = func(ctx context.Context, m *step.Machine) error {
			if m.Containers() > 0 {
				return errors.New("a container has started since this was planned")
			}
			return change.Apply(ctx, m)
		}
	}
}

// keepRouting returns the wanted setup, but with the routing that CRI-O is running with.
func (s Step) keepRouting(h *host.Host, running routing, current, wanted setup) (kept setup, err error) {
	kept = current
	defaultRuntime := current.dropIn.Crio.Runtime.DefaultRuntime
	handlers := map[string]crioconf.Handler{}
	if plain, declared := current.dropIn.Crio.Runtime.Runtimes[defaultRuntime]; declared {
		handlers[defaultRuntime] = plain
	}
	handler, declared := current.handler()
	if !running.changeTo(s.routingOf(h, current)).none() {
		// Our drop-in has been edited or removed, or another file has changed, as in an upgrade of CRI-O.
		defaultRuntime, handlers = s.keepDefault(h, running, crioconf.Merge(current.others))
		if running.nvidia != nil && running.nvidia.RuntimePath == h.Program(nvidiaRuntime) {
			handler, declared = *running.nvidia, true
		}
	}

	doc := wanted.dropIn.Document
	if declared {
		handler.MonitorPath = findProgram(h, handler.MonitorPath, "conmon")
		handlers[handlerName] = handler
	}
	doc.Crio.Runtime.DefaultRuntime, doc.Crio.Runtime.Runtimes = defaultRuntime, handlers
	kept.dropIn, err = render(dropInPath, doc)
	if err != nil || !declared {
		return kept, err
	}

	inUse := running.nvidia != nil && running.nvidia.RuntimeRoot == handler.RuntimeRoot
	operatorWouldMoveIt := s.baseHandler(h, kept.effective()).RuntimeRoot != handler.RuntimeRoot
	if inUse && operatorWouldMoveIt {
		var pin crioconf.Document
		pin.Crio.Runtime.Runtimes = map[string]crioconf.Handler{handlerName: handler}
		if kept.pin, err = render(pinPath, pin); err != nil {
			return kept, err
		}
	}
	if kept.toolkit != "" && lowLevelRuntime(h, kept.toolkit) == "" {
		// An upgrade of CRI-O has moved the low-level runtime.
		base := s.baseHandler(h, crioconf.Merge(kept.others))
		kept.toolkit, err = withLowLevelRuntime(h, kept.toolkit, base.RuntimePath)
	}
	return kept, err
}

// keepDefault returns the default runtime and the handlers that our drop-in needs, beside the other files,
// for CRI-O to keep the default that it runs with. It returns neither if that runtime's program is gone.
func (s Step) keepDefault(
	h *host.Host, running routing, others crioconf.Effective,
) (string, map[string]crioconf.Handler) {
	name, handlers := running.defaultRuntime, map[string]crioconf.Handler{}
	if name == handlerName {
		return name, handlers
	}
	theirs, declared := others.Handlers[name]
	moved := movesRoot(running.plain, &theirs)
	if name == s.defaultRuntime(h, others) && !moved {
		return "", handlers
	}
	theirsWillDo := declared && !moved
	if running.plain == nil || theirsWillDo {
		return name, handlers
	}
	handler := *running.plain
	handler.RuntimePath = findProgram(h, handler.RuntimePath, name)
	handler.MonitorPath = findProgram(h, handler.MonitorPath, "conmon")
	if h.Program(handler.RuntimePath) == "" {
		return "", handlers
	}
	handlers[name] = handler
	return name, handlers
}
