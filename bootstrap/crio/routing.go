package crio

import (
	"cmp"
	"context"
	"fmt"

	"okenode/probes/crioconf"
	"okenode/probes/host"
)

// routing is how CRI-O finds a running container again after a restart. It remembers only the pod's
// handler, or that the pod had none, and asks that handler's runtime for the state under that handler's root.
// If any of these has changed, it treats the container as dead, and kubelet starts a second one.
// So the routing must not change while any container exists, and a drained node still runs DaemonSet pods.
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
	// lowLevel is set if NVIDIA's runtime gets another low-level one, which affects Docker's containers too.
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

// changeTo compares two routings. A new handler does not count, as no container can be using it yet.
func (r routing) changeTo(next routing) routingChange {
	change := routingChange{lowLevel: bothSetAndDiffer(r.wraps, next.wraps)}
	switch {
	case r.defaultRuntime != next.defaultRuntime:
		change.summary = fmt.Sprintf("CRI-O's default runtime is %s and should be %s",
			r.defaultRuntime, next.defaultRuntime)
	case movesRoot(r.plain, next.plain):
		change.summary = fmt.Sprintf("the %s handler's root is %s and should be %s",
			r.defaultRuntime, r.plain.RuntimeRoot, next.plain.RuntimeRoot)
	case r.nvidia == nil:
	case next.nvidia == nil:
		change.summary = "CRI-O has an nvidia handler and should have none"
	case r.nvidia.RuntimeRoot != next.nvidia.RuntimeRoot:
		change.summary = fmt.Sprintf("the nvidia handler's root is %s and should be %s",
			rootOf(r.nvidia), rootOf(next.nvidia))
	case change.lowLevel:
		change.summary = fmt.Sprintf("NVIDIA's runtime wraps %s and should wrap %s", r.wraps, next.wraps)
	}
	return change
}

// movesRoot compares only roots that are set explicitly, as CRI-O's default depends on its version.
func movesRoot(from, to *crioconf.Handler) bool {
	if from == nil || to == nil {
		return false
	}
	return bothSetAndDiffer(from.RuntimeRoot, to.RuntimeRoot)
}

func bothSetAndDiffer(a, b string) bool {
	bothSet := a != "" && b != ""
	return bothSet && a != b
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
	// Another file overrides our handler. Ours has no containers, but applies again once that file is removed.
	var before, after routing
	if handler, declared := current.handler(); declared {
		before.nvidia = &handler
	}
	if handler, declared := wanted.handler(); declared {
		after.nvidia = &handler
	}
	return before.changeTo(after)
}
