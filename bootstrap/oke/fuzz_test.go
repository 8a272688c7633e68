package oke

import (
	"os"
	"slices"
	"strings"
	"testing"

	"okenode/probes/host"
)

// FuzzKubeletArgs wants flags that are accepted to stay valid when ours are merged in, with none of either lost.
func FuzzKubeletArgs(f *testing.F) {
	for _, seed := range []string{
		"--max-pods 60\n--node-labels=a=b,c=d", `--node-labels "a=b" --register-with-taints=nvidia.com/gpu=no:NoExecute`, "--hostname-override=x -v=2", "--node-labels", "-v=2 --", "--node-labels=a=b, c=d",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		given, err := ParseExtraArgs(text)
		if err != nil {
			return
		}
		s := Step{Settings: Settings{KubeletExtraArgs: given}, Labels: map[string]string{"ours": "true"}, Taint: "nvidia.com/gpu=present:NoSchedule"}
		merged := s.kubeletArgs(&host.Host{Root: os.DevNull}, nil)
		if again, err := ParseExtraArgs(merged); again != merged || err != nil {
			t.Fatalf("%q gives %q, %v", merged, again, err)
		}
		// Kubelet reads no flag after --, and keeps only the last list of taints.
		read, _, _ := strings.Cut(" "+merged+" ", " -- ")
		for flag, key := range map[string]string{"--node-labels": "ours", "--register-with-taints": "nvidia.com/gpu"} {
			theirs, _ := takeList(strings.Fields(given), flag)
			lists, _ := TakeFlag(strings.Fields(read), flag)
			if len(lists) != 1 {
				t.Fatalf("kubelet reads %s %d times in %q", flag, len(lists), merged)
			}
			all := strings.Split(lists[0], ",")
			if !slices.ContainsFunc(all, func(item string) bool { return keyOf(item) == key }) || slices.ContainsFunc(theirs, func(item string) bool { return !slices.Contains(all, item) }) {
				t.Errorf("%q lacks %s or one of %q", merged, key, theirs)
			}
		}
	})
}
