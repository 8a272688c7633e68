package report

import (
	"encoding/json"
	"slices"
	"time"

	"okenode/agent/lifecycle"
	"okenode/probes/result"
)

const (
	maxAnnotation = 8 << 10
	// With these, a report without results fits even if JSON escapes every byte.
	maxName = 256
	maxWord = 64
	// minCause is what is always left of the message that most needs a person.
	minCause = 256
)

// Annotation is the report as the Node carries it: no larger than 8 KiB, and without what
// changes while the node's state does not.
func (r Report) Annotation() string {
	r.PID, r.RetryAt = 0, time.Time{}
	r.Node, r.Instance = result.Shorten(r.Node, maxName), result.Shorten(r.Instance, maxName)
	r.Hostname, r.DisplayName = result.Shorten(r.Hostname, maxWord), result.Shorten(r.DisplayName, maxWord)
	r.Shape, r.BootID = result.Shorten(r.Shape, maxWord), result.Shorten(r.BootID, maxWord)
	r.HostSerial, r.Steps, r.Checks = result.Shorten(r.HostSerial, maxWord), slices.Clone(r.Steps), slices.Clone(r.Checks)
	cause, _ := r.Cause()
	holds, note := r.Holds, r.CordonNote
	for limit := 1024; ; limit /= 2 {
		r.Holds, r.CordonNote = briefHolds(holds, limit/128), cut(note, limit)
		for _, results := range [][]result.Result{r.Steps, r.Checks} {
			for i := range results {
				res := &results[i]
				res.Name, res.Reason = result.Shorten(res.Name, maxWord), result.Shorten(res.Reason, maxWord)
				res.Losses = nil
				res.Changes, res.Notes, res.Message, res.Remedy = nil, nil, cut(res.Message, limit), cut(res.Remedy, limit)
				if res.Name == cause.Name {
					res.Message = cut(cause.Message, max(limit, minCause))
				}
				if len(res.Devices) > limit/16 { // the rest would read as ok
					res.Devices, r.GPUs, r.Ports = res.Devices[:limit/16], nil, nil
				}
				if limit < 1024 && (res.State == result.OK || res.State == result.Skipped || res.BlockedByOtherCheck()) { // the first to go
					res.Message = ""
				}
				if limit < 256 {
					res.Others = nil
				}
			}
		}
		if limit < 256 { // without Others their states cannot be told
			r.GPUs, r.Ports = nil, nil
		}
		r.Timeline = r.Timeline[max(0, len(r.Timeline)-limit/64):]
		data, _ := json.Marshal(r) // it holds nothing that cannot be marshalled
		if len(data) <= maxAnnotation {
			return string(data)
		}
		switch dated := slices.IndexFunc(r.Checks, func(res result.Result) bool { return !res.Since.IsZero() && res.Name != cause.Name }); {
		case limit > 0:
		case dated >= 0:
			r.Checks[dated].Since = time.Time{}
		case len(r.Steps) > len(r.Checks):
			r.Steps = worseHalf(r.Steps)
		default:
			r.Checks = worseHalf(r.Checks)
		}
	}
}

// briefHolds keeps the first few, without the devices, which their results name.
func briefHolds(holds lifecycle.Holds, most int) lifecycle.Holds {
	var brief lifecycle.Holds
	for _, h := range holds[:min(len(holds), most)] {
		brief = append(brief, lifecycle.Hold{Owner: result.Shorten(h.Owner, maxWord), Kind: h.Kind, Cause: result.Shorten(h.Cause, maxWord)})
	}
	return brief
}

// cut leaves nothing of a text where only a stump would fit.
func cut(text string, limit int) string {
	if limit < 32 {
		return ""
	}
	return result.Shorten(text, limit)
}

// worseHalf keeps the half of the results that most needs a person.
func worseHalf(results []result.Result) []result.Result {
	slices.SortStableFunc(results, func(a, b result.Result) int { return b.State.Rank() - a.State.Rank() })
	return results[:len(results)/2]
}
