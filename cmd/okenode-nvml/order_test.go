package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"okenode/probes/gpu/layout"
	"okenode/probes/gpu/sample"
	standin "okenode/test/standin/nvml"
)

const first, second = "0000:0f:00.0", "0000:2d:00.0"

func cut(address, profile string, start int, compute ...int) sample.Order {
	return sample.Order{Address: address, Layout: sample.Layout{Enabled: true, Instances: []sample.Instance{{Profile: profile, Start: start, Compute: compute}}}}
}

// The steps' tests have the orders that a plan gives. These are what a driver may answer to any.
func TestOrdersStopAtARefusalAndTheGPUsAreToldAsTheyAre(t *testing.T) {
	library, err := standin.Build(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	const off, empty = "MIG off on 2 GPUs", "MIG on, no instances on 1 GPU; MIG off on 1 GPU"
	for name, c := range map[string]struct {
		words         string
		order         sample.Order
		refusal, want string
		pending       bool
	}{
		"split compute":   {"", cut(first, "3g.40gb", 4, 2, 1), "", "1 x 2c.3g.40gb + 1 x 1c.3g.40gb on 1 GPU; 1 x 7g.80gb on 1 GPU", false},
		"no such GPU":     {"", cut("0000:ff:00.0", "3g.40gb", 0, 3), "GPU 0000:ff:00.0: it does not answer", off, false},
		"no MIG":          {"model=a10", cut(first, "3g.40gb", 0, 3), "cannot read the MIG mode", "MIG off on 1 GPU", false},
		"no such profile": {"", cut(first, "3g.20gb", 0, 3), "it has no profile 3g.20gb", empty, false},
		"no such place":   {"", cut(first, "3g.40gb", 1, 3), "cannot create an instance of 3g.40gb: Invalid Argument (NVML code 2)", empty, false},
		"no such share":   {"", cut(first, "4g.40gb", 0, 3), "cannot create a compute instance of 3c.4g.40gb", "1 unfinished on 1 GPU; MIG off on 1 GPU", false},
		"a held A100":     {"model=a100-80 held=1", cut(first, "3g.40gb", 0, 3), "", "MIG off on 1 GPU; 1 x 7g.80gb on 1 GPU", true},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			state := filepath.Join(root, "state")
			t.Setenv(standin.RootVariable, root)
			t.Setenv(standin.StateVariable, state)
			if err := os.WriteFile(state, []byte(strings.Replace(standin.H100State(2), "\ngpu "+second, " "+c.words+"\ngpu "+second, 1)), 0o600); err != nil {
				t.Fatal(err)
			}
			d := driver{Interface: nvml.New(nvml.WithLibraryPath(library)), symbols: map[string]bool{}}
			s := d.serve(sample.Request{Orders: []sample.Order{c.order, cut(second, "7g.80gb", 0, 7)}})
			got, g := layout.Summary(layout.Current(s)), s.GPUs[0]
			if got != c.want || (s.Refusal == "") != (c.refusal == "") || !strings.Contains(s.Refusal, c.refusal) || (g.MIG.Value != g.MIGAfterReset) != c.pending {
				t.Errorf("got %s, %q, and MIG after a reset: %v", got, s.Refusal, g.MIGAfterReset)
			}
		})
	}
}
