package host

// This file holds the names that Query and Track replace, until their last callers are converted.

// ErrCaptured is ErrUnavailable.
var ErrCaptured = ErrUnavailable

// Look is Query.Get.
func Look[T any](h *Host, question string, look func(*Host) (T, error)) (T, error) {
	if !h.Frozen() {
		return look(h)
	}
	k := migrateQuestion(question)
	return Query[T]{ID: k.Query}.Get(h, k.Subject, look)
}

// Ask is Query.Get with NeedsMachine.
func Ask[T any](h *Host, question string, ask func(*Host) (T, error)) (T, error) {
	if h.FilesOnly() {
		var zero T
		return zero, ErrUnavailable
	}
	return Look(h, question, ask)
}

// Content is ReadRegular or Stream.
func (h *Host) Content(p string, read func(*Host) ([]byte, error)) ([]byte, error) {
	switch r := h.source().(type) {
	case *recorder:
		return r.content(h, p, func() ([]byte, error) { return read(r.machine) })
	case *replayer:
		return h.Read(p)
	}
	return read(h)
}

// CanAsk is UnitIfKnown.
func (h *Host) CanAsk(question string) bool {
	r, ok := h.source().(*replayer)
	return !ok || r.answers[migrateQuestion(question)] != nil
}

// Taped is Frozen.
func (h *Host) Taped() bool { return h.Frozen() }

// Partial is FilesOnly.
func (h *Host) Partial() bool { return h.FilesOnly() }

// Replayed is IsBundle.
func (h *Host) Replayed() bool { return IsBundle(h) }

// Unanswered is Track.
func (h *Host) Unanswered(do func()) []string { return h.Track(do) }
