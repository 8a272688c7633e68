package slurm

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"okenode/test/fakehost"
)

// FuzzReason wants the free text of a node's reason to come back whole, and to change no other field.
func FuzzReason(f *testing.F) {
	for _, seed := range []string{ourReason, "bad NodeName=gpu-9 State=IDLE", "see [ticket 7]", "Reason=" + ourReason, "ask [ops@example.com] first", "RMA Comment=none", "ask [a@b] "} {
		f.Add(seed)
	}
	ambiguous := regexp.MustCompile(`\n|@.*\]( \w+=|  )`)
	f.Fuzz(func(t *testing.T, reason string) {
		if ambiguous.MatchString(reason) {
			return
		}
		nodes := parseNodes("NodeName=gpu-1 NodeAddr=10.0.0.1 NodeHostName=host-1 State=MIXED+DRAIN Reason=" + reason + " [root@2026-01-02T03:04:05] Comment=rack 7\n")
		if len(nodes) != 1 {
			t.Fatalf("got %+v", nodes)
		}
		if n := nodes[0]; n.name != "gpu-1" || n.address != "10.0.0.1" || n.host != "host-1" || !slices.Equal(n.states, []string{"MIXED", "DRAIN"}) || n.reason != reason {
			t.Errorf("got %+v", n)
		}
	})
}

// FuzzJobName wants no name that a user can give a job to hide that one or the next.
func FuzzJobName(f *testing.F) {
	for _, seed := range []string{"train", "", "a|COMPLETED|b", "x\n7|COMPLETED|ann|N/A|x", "\x1b[2J"} {
		f.Add(seed)
	}
	h := fakehost.New(f, nil)
	f.Fuzz(func(t *testing.T, name string) {
		h.Calls = nil
		h.Once("squeue", fakehost.Say("7|RUNNING|ann|NONE|"+name+"\n8|COMPLETING|bob|NONE|next\n"))
		found, err := jobs(t.Context(), h.Host, "gpu-1")
		if err != nil || len(found) < 2 || !strings.HasPrefix(found[0], "job 7 (") || !strings.HasPrefix(found[len(found)-1], "job 8 (") || strings.ContainsAny(strings.Join(found, ""), "\n\r\x1b") {
			t.Errorf("got %q, %v", found, err)
		}
	})
}
