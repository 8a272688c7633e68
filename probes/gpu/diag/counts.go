package diag

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"

	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/probes/kmsg"
	"okenode/probes/result"
)

// Counts is by how much a GPU's error counts rose during an attempt.
type Counts struct {
	Uncorrected, Corrected, RemappedRows, Replays, LinkRecoveries uint64
	// Lost is set if the GPU answered before the attempt, and not after it.
	Lost bool
}

// Xid is one that the kernel logged during an attempt.
type Xid struct {
	Address string
	// Title has its number, the GPU and the meaning.
	Title string
	Class kmsg.Class
}

func countsBetween(before, after sample.Sample) map[string]Counts {
	counts := map[string]Counts{}
	for _, old := range before.GPUs {
		i := slices.IndexFunc(after.GPUs, func(g sample.GPU) bool { return g.Address == old.Address && g.Answers() })
		if i < 0 {
			counts[old.Address] = Counts{Lost: old.Answers()}
			continue
		}
		now := after.GPUs[i]
		counts[old.Address] = Counts{
			Uncorrected: rise(old.UncorrectableErrors, now.UncorrectableErrors),
			Corrected:   rise(old.CorrectedErrors, now.CorrectedErrors),
			RemappedRows: rise(used(old.RemappedRows), used(now.RemappedRows)) +
				rise(used(old.RetiredPages), used(now.RetiredPages)),
			Replays:        rise(old.PCIeReplays, now.PCIeReplays),
			LinkRecoveries: rise(old.PeerLinkRecoveries, now.PeerLinkRecoveries),
		}
	}
	return counts
}

func used(spares sample.Answer[sample.Spares]) sample.Answer[int] {
	return sample.Answer[int]{Value: spares.Value.Used, Code: spares.Code}
}

func rise[T int | uint64](before, after sample.Answer[T]) uint64 {
	known := before.Known() && after.Known()
	if !known || after.Value < before.Value {
		return 0
	}
	return uint64(after.Value - before.Value)
}

// watchXids starts at the end of the kernel log. The function that it returns, which must be called once,
// gives the Xids since then. Where the log cannot be read there are none, and gpu.xid says so.
func watchXids(h *host.Host, settings kmsg.Settings) func() []Xid {
	log, err := syscall.Open(h.Path("/dev/kmsg"), syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return func() []Xid { return nil }
	}
	_, seekErr := syscall.Seek(log, 0, io.SeekEnd)
	return func() (xids []Xid) {
		defer syscall.Close(log)
		if seekErr != nil {
			return nil
		}
		// An error is about garbled lines, and the findings in the others still hold.
		explained, _ := settings.Explain(bytes.NewReader(readXidLines(log)))
		for _, f := range explained.Findings {
			if isEvidence(f.Event) {
				xids = append(xids, Xid{Address: f.Device, Title: f.Title(), Class: f.Class})
			}
		}
		return xids
	}
}

// isEvidence leaves out the cleanup after an error. One GPU's error brings that on all that the process uses,
// which would blame the others, or pass for a bug of ours that all share.
func isEvidence(e kmsg.Event) bool {
	const xidCleanup = 45
	if e.Code == xidCleanup && e.Class == kmsg.Application {
		return false
	}
	return e.Class != kmsg.Ignore && e.Class != kmsg.Cleared
}

func readXidLines(log int) (lines []byte) {
	const limit = 1 << 20
	record := make([]byte, 16<<10)
	for len(lines) < limit {
		n, err := syscall.Read(log, record)
		if errors.Is(err, syscall.EPIPE) { // some records were overwritten
			continue
		}
		if n <= 0 {
			break
		}
		for line := range bytes.Lines(record[:n]) {
			if bytes.Contains(line, []byte("NVRM: Xid")) {
				lines = append(lines, line...)
			}
		}
	}
	return lines
}

// judgeCounts judges what the driver counted and logged under the load.
func (j *judgement) judgeCounts() {
	if j.last.NotCounted != "" {
		j.add(result.Unknown.Because(ReasonNoVerdict,
			"the GPUs' error counts could not be read after the test: %s", j.last.NotCounted))
	}
	for _, address := range j.GPUs {
		j.judgeXids(address)
		j.judgeCountsOf(address)
	}
}

func (j *judgement) judgeCountsOf(address string) {
	var sum Counts
	attemptsWithCorrections := 0
	for _, a := range j.Attempts {
		c := a.Counts[address]
		sum.Uncorrected += c.Uncorrected
		sum.Corrected += c.Corrected
		sum.RemappedRows += c.RemappedRows
		sum.LinkRecoveries += c.LinkRecoveries
		sum.Replays = max(sum.Replays, c.Replays)
		sum.Lost = sum.Lost || c.Lost
		if c.Corrected > 0 {
			attemptsWithCorrections++
		}
	}
	had := func(n uint64, noun string) string {
		return fmt.Sprintf("GPU %s had %s under load", address, host.Count(int(n), noun))
	}
	fail := func(what string) { j.add(result.Failed.Because(ReasonErrorUnderLoad, "%s", what), address) }
	switch {
	case sum.Lost:
		j.add(result.Failed.Because(ReasonErrorUnderLoad, "GPU %s stopped answering under load", address).
			Needs(result.Reboot), address)
	case sum.Uncorrected > 0:
		fail(had(sum.Uncorrected, "new uncorrectable ECC error"))
	case sum.RemappedRows > 0:
		fail(had(sum.RemappedRows, "newly remapped memory row"))
	case attemptsWithCorrections > 1:
		fail(had(sum.Corrected, "new corrected ECC error") + ", in more than one run")
	case attemptsWithCorrections == 1: // good memory has one now and then
		j.addSeenOnce(j.last.Counts[address].Corrected > 0, had(sum.Corrected, "new corrected ECC error"), address)
	}
	if sum.Replays > uint64(j.limits.DiagReplays) {
		j.add(result.Warning.Because(ReasonLinkErrors, "%s", had(sum.Replays, "PCIe replay")), address)
	}
	if sum.LinkRecoveries > 0 {
		j.add(result.Warning.Because(ReasonLinkErrors, "%s", had(sum.LinkRecoveries, "NVLink retraining")), address)
	}
}

// judgeXids fails a GPU for any Xid but those that a program can cause. The program was ours,
// so one of those is judged as a wrong answer is.
func (j *judgement) judgeXids(address string) {
	var ofProgram Xid
	var times int
	var inLast, shared bool
	for _, a := range j.Attempts {
		inLast = false
		for _, xid := range a.Xids {
			switch {
			case xid.Address != address:
			case xid.Class == kmsg.Application:
				ofProgram, inLast = xid, true
			default:
				j.add(result.Failed.Because(ReasonErrorUnderLoad, "under load, %s", xid.Title).
					Needs(cmp.Or(xid.Class.Action(), result.ResetGPU)), address)
			}
		}
		if inLast {
			times++
			shared = !slices.ContainsFunc(j.GPUs, a.hasNoXid)
		}
	}
	switch {
	case times == 0:
	case shared:
		j.add(ours("every GPU logged an Xid that a program can cause"), address)
	case times == 1:
		j.addSeenOnce(inLast, ofProgram.Title, address)
	default:
		j.add(result.Failed.Because(ReasonErrorUnderLoad, "under load, %d times, %s", times, ofProgram.Title), address)
	}
}

func (a Attempt) hasNoXid(address string) bool {
	return !slices.ContainsFunc(a.Xids, func(xid Xid) bool { return xid.Address == address })
}
