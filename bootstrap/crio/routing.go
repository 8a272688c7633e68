package crio

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"okenode/bootstrap/step"
	"okenode/probes/crioconf"
	"okenode/probes/host"
	"okenode/probes/result"
)

// routing is how CRI-O finds a running container again after a restart. It remembers only the pod's
// handler, or that the pod had none, and asks that handler's runtime for the state under that handler's root.
// If any of these has changed, it takes the container for dead, and kubelet starts a second one.
// So the routing must not change while any container exists, and a drained node still has its DaemonSets'.
type routing struct {
	defaultRuntime string
	// plain is the default runtime's handler. It is nil if that is nvidia, or is not declared.
	plain *crioconf.Handler
	// nvidia is nil if there is no such handler.
	nvidia *crioconf.Handler
	// wraps is the low-level runtime behind the host's NVIDIA runtime, if the handler uses that.
	wraps string
}

// routingChange is a difference that running containers would not survive.
type routingChange struct {
	summary string
	// lowLevel is set if NVIDIA's runtime gets another low-level one, which Docker's containers feel too.
	lowLevel bool
}

func (c routingChange) none() bool { return c.summary == "" }

func (s Step) routingOf(h *host.Host, files setup) routing {
	return s.newRouting(h, files.effective(), files.toolkit)
}

func (s Step) newRouting(h *host.Host, e crioconf.Effective, toolkit string) routing {
	r := routing{defaultRuntime: s.defaultRuntime(h, e)}
	if handler, declared := e.Handlers[r.defaultRuntime]; declared && r.defaultRuntime != handlerName {
		r.plain = &handler
	}
	if handler, declared := e.Handlers[handlerName]; declared {
		r.nvidia = &handler
		if handler.RuntimePath == h.Program(nvidiaRuntime) {
			r.wraps = runtimeKind(lowLevelRuntime(h, toolkit))
		}
	}
	return r
}

// runningRouting asks CRI-O, because its files may have been edited since it started.
// For one that does not answer, the files are all that is known.
func (s Step) runningRouting(ctx context.Context, h *host.Host, crio host.Unit, current setup) routing {
	if crio.State == "active" {
		if loaded, err := crioconf.Loaded(ctx, h); err == nil {
			return s.newRouting(h, loaded, current.toolkit)
		}
	}
	return s.routingOf(h, current)
}

// changeTo does not count a new handler, which no container can have yet.
func (r routing) changeTo(next routing) routingChange {
	change := routingChange{lowLevel: r.wraps != "" && next.wraps != "" && r.wraps != next.wraps}
	switch {
	case r.defaultRuntime != next.defaultRuntime:
		change.summary = fmt.Sprintf("CRI-O's default runtime is %s and should be %s",
			r.defaultRuntime, next.defaultRuntime)
	case r.plain != nil && next.plain != nil && movesRoot(*r.plain, *next.plain):
		change.summary = fmt.Sprintf("the %s handler's root is %s and should be %s",
			r.defaultRuntime, r.plain.RuntimeRoot, next.plain.RuntimeRoot)
	case r.nvidia == nil:
	case next.nvidia == nil:
		change.summary = "CRI-O has an nvidia handler and should have none"
	case r.nvidia.RuntimeRoot != next.nvidia.RuntimeRoot:
		change.summary = fmt.Sprintf("the nvidia handler's root is %s and should be %s", rootOf(r.nvidia), rootOf(next.nvidia))
	case change.lowLevel:
		change.summary = fmt.Sprintf("NVIDIA's runtime wraps %s and should wrap %s", r.wraps, next.wraps)
	}
	return change
}

// movesRoot compares only roots that are spelt out, as CRI-O's own choice depends on its version.
func movesRoot(from, to crioconf.Handler) bool {
	return from.RuntimeRoot != "" && to.RuntimeRoot != "" && from.RuntimeRoot != to.RuntimeRoot
}

func rootOf(handler *crioconf.Handler) string { return cmp.Or(handler.RuntimeRoot, "CRI-O's default") }

// routingChange returns what going from the running routing to the wanted one would change.
func (s Step) routingChange(h *host.Host, running routing, current, wanted setup) routingChange {
	if change := running.changeTo(s.routingOf(h, wanted)); !change.none() {
		return change
	}
	if current.effective().Handlers[handlerName].From == dropInPath {
		return routingChange{}
	}
	// Our handler is outranked. It has no containers, but it is in force again as soon as the other file goes.
	var before, after routing
	if handler, declared := current.handler(); declared {
		before.nvidia = &handler
	}
	if handler, declared := wanted.handler(); declared {
		after.nvidia = &handler
	}
	return before.changeTo(after)
}

// containersInTheWay names the containers that the change would lose, or returns "".
func containersInTheWay(h *host.Host, change routingChange) string {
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
	if containers := containersInTheWay(h, change); containers != "" {
		return containers, nil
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
		Because(ReasonRuntimeChangePending, "%s; this waits for the next boot, as %s", change.summary, obstacle).
		Fix("Drain the node and reboot it, as `kubectl okenode reboot NODE` does. Do not edit CRI-O's files instead: " +
			"its next restart would kill containers or run them twice. Unless runtime.nvidia is default, first give " +
			"the device plugin the values in /usr/share/okenode/gpu, or the node offers no GPUs after the reboot.")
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
	return result.Blocked.
		Because(ReasonRuntimeChangePending, "CRI-O is not restarted, as it would lose the containers that run: by its files, %s",
			change.summary).
		Fix("Reboot the drained node, or undo that change in /etc/crio. The upgrade then goes on by itself.").Err()
}

// requireNoContainers has each change look once more, as a container may have started since the plan.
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

// keepRouting returns the wanted setup with the routing that CRI-O runs with.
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
	if kept.dropIn, err = render(dropInPath, doc); err != nil || !declared {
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
		kept.toolkit, err = wrapping(h, kept.toolkit, s.baseHandler(h, crioconf.Merge(kept.others)).RuntimePath)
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
	moved := running.plain != nil && movesRoot(*running.plain, theirs)
	if name == s.defaultRuntime(h, others) && !moved {
		return "", handlers
	}
	if running.plain == nil || (declared && !moved) {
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
