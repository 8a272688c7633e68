// Package nvml builds a stand-in for NVIDIA's management library.
//
// On each Init the library reads the file named by $NVML_STANDIN_STATE, by
// default /etc/nvml-standin. With no file, Init says the driver is not loaded.
// An unknown line aborts the program. The lines are:
//
//	driver VERSION
//	init CODE                    Init's return code
//	hang                         the device count never returns
//	crash                        the device count dies of SIGSEGV
//	log FILE                     Init appends its process's id to the file
//	gpu PCI UUID SERIAL [WORD]...
//
// A GPU is a healthy H100 but for its words: lost, which makes the handle lookup return
// GPU_IS_LOST; name=TEXT; and PROPERTY=NUMBER for the properties listed in library/nvml.c.
package nvml

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"okenode/test/lab/process"
)

// StateVariable names the environment variable with the state file's path.
const StateVariable = "NVML_STANDIN_STATE"

//go:embed library/nvml.c
var source string

// Build compiles dir/libnvidia-ml.so.1 without the symbols in omit, as an older
// driver would lack them. Each version of a function is a symbol of its own.
func Build(ctx context.Context, dir string, omit ...string) (path string, err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	path = filepath.Join(dir, "libnvidia-ml.so.1")
	args := []string{"-shared", "-fPIC", "-Wall", "-Wl,-soname,libnvidia-ml.so.1", "-o", path}
	for _, symbol := range omit {
		if !regexp.MustCompile(`\b` + regexp.QuoteMeta(symbol) + `\(`).MatchString(source) {
			return "", fmt.Errorf("the NVML stand-in has no %s to omit", symbol)
		}
		args = append(args, fmt.Sprintf("-D%s=omitted_%[1]s", symbol))
	}
	gcc := process.Command(ctx, "gcc", append(args, "-x", "c", "-")...)
	gcc.Stdin = strings.NewReader(source)
	_, err = process.Output(gcc)
	return path, err
}

// H100State describes the first n of a BM.GPU.H100.8's eight GPUs.
func H100State(n int) string {
	var state strings.Builder
	state.WriteString("driver 570.148.08\n")
	for i, bus := range []string{"0f", "2d", "44", "5b", "89", "a8", "c0", "d8"}[:n] {
		fmt.Fprintf(&state, "gpu 0000:%s:00.0 GPU-00000000-0000-4000-8000-%012d 165000000000%[2]d\n", bus, i)
	}
	return state.String()
}
