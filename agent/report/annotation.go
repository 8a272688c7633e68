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
	// fullText is the room for one message or remedy in a report that fits.
	fullText = 1024
	// With these, a report without results fits even if JSON escapes every byte.
	maxName = 256
	maxWord = 64
	// minCause is what is always left of the message that most needs a person.
	minCause = 256
)

// Annotation is the report as the Node carries it: no larger than 8 KiB, and without what
// changes while the node's state does not.
func (r Report) Annotation() string {
	r.PID, r.PIDStart, r.RetryAt = 0, 0, time.Time{}
	r.ConfigModified, r.Versions = time.Time{}, r.Versions.brief()
	r.Node, r.Instance = result.Shorten(r.Node, maxName), result.Shorten(r.Instance, maxName)
	for _, word := range []*string{&r.Hostname, &r.DisplayName, &r.Shape, &r.BootID, &r.HostSerial, &r.NoUpgrade} {
		*word = result.Shorten(*word, maxWord)
	}
	r.Steps, r.Checks = slices.Clone(r.Steps), slices.Clone(r.Checks)
	r.Diag, r.Answers = r.Diag.brief(), slices.Clone(r.Answers)

	cause, _ := r.Cause()
	holds, note := r.Holds, r.CordonNote
	// Each round halves the room for any one text, until the whole fits.
	for limit := fullText; ; limit /= 2 {
		r.Holds, r.CordonNote = briefHolds(holds, max(1, limit/128)), cut(note, limit)
		r.shorten(limit, cause)
		data, _ := json.Marshal(r) // it holds nothing that cannot be marshalled
		if len(data) <= maxAnnotation {
			return string(data)
		}
		if limit == 0 {
			r.dropSomething(cause)
		}
	}
}

// shorten cuts every text to limit bytes, and the lists in proportion. The cause keeps its message.
func (r *Report) shorten(limit int, cause result.Result) {
	maxDevices := limit / 16
	keepsDeviceStates := limit >= 256
	for _, results := range [][]result.Result{r.Steps, r.Checks} {
		for i := range results {
			res := &results[i]
			res.Name, res.Reason = result.Shorten(res.Name, maxWord), result.Shorten(res.Reason, maxWord)
			res.Changes, res.Notes, res.Losses = nil, nil, nil
			res.Message, res.Remedy = cut(res.Message, limit), cut(res.Remedy, limit)
			if res.Name == cause.Name {
				res.Message = cut(cause.Message, max(limit, minCause))
			}
			if len(res.Devices) > maxDevices { // the devices that it no longer names would read as ok
				res.Devices, r.GPUs, r.Ports = res.Devices[:maxDevices], nil, nil
			}
			if maxPods := max(1, limit/32); len(res.Pods) > maxPods {
				res.Pods, res.MorePods = res.Pods[:maxPods], res.MorePods+len(res.Pods)-maxPods
			}
			if limit < fullText && saysNothingNew(*res) {
				res.Message = ""
			}
			if !keepsDeviceStates {
				res.Others = nil
			}
		}
	}
	if !keepsDeviceStates {
		r.GPUs, r.Ports = nil, nil
	}
	for i := range r.Answers {
		isNewest := i == 0
		if !isNewest && limit < fullText {
			r.Answers[i].Message = cut(r.Answers[i].Message, limit/8)
		}
	}
	r.Timeline = r.Timeline[max(0, len(r.Timeline)-limit/64):]
}

func saysNothingNew(res result.Result) bool {
	fine := res.State == result.OK || res.State == result.Skipped
	return fine || res.BlockedByOtherCheck()
}

// dropSomething is the last resort, for a report that is too large without any text.
func (r *Report) dropSomething(cause result.Result) {
	dated := slices.IndexFunc(r.Checks, func(res result.Result) bool {
		return !res.Since.IsZero() && res.Name != cause.Name
	})
	switch {
	case dated >= 0:
		r.Checks[dated].Since = time.Time{}
	case len(r.Answers) > 1:
		r.Answers = r.Answers[:len(r.Answers)-1]
	case r.Diag.Previous != nil:
		r.Diag.Previous = nil
	case len(r.Steps)+len(r.Checks) == 0:
		r.Diag, r.Answers, r.Versions = Diag{}, nil, Versions{}
	case len(r.Steps) > len(r.Checks):
		r.Steps = worseHalf(r.Steps)
	default:
		r.Checks = worseHalf(r.Checks)
	}
}

// briefHolds keeps the first few, without the devices, which their results name. The plugin needs at least one.
func briefHolds(holds lifecycle.Holds, most int) lifecycle.Holds {
	var brief lifecycle.Holds
	for _, h := range holds[:min(len(holds), most)] {
		owner, cause := result.Shorten(h.Owner, maxWord), result.Shorten(h.Cause, maxWord)
		brief = append(brief, lifecycle.Hold{Owner: owner, Kind: h.Kind, Cause: cause})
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
