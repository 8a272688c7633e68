package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"okenode/probes/instance"
	"okenode/test/standin/metadata"
	"okenode/test/standin/oci"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"okenode": main}) }

// The scripts run the real program, so each command that looks at a machine is given --root.
func TestScripts(t *testing.T) {
	ca, err := os.ReadFile("../../agent/config/testdata/ca.pem")
	if err != nil {
		t.Fatal(err)
	}
	unasked := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("a command asked the metadata service for %s", r.URL)
	}))
	t.Cleanup(unasked.Close)
	service, err := metadata.New()
	if err != nil {
		t.Fatal(err)
	}
	standIn := httptest.NewServer(service)
	t.Cleanup(standIn.Close)
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv(instance.URLVariable, unasked.URL)
			env.Setenv("STAND_IN", standIn.URL+"/opc/v2")
			return os.WriteFile(filepath.Join(env.WorkDir, "ca.pem"), ca, 0o600)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "tree": tree, "oci": ociAPI(t, string(ca))},
	})
}

// oci TYPE [denied] points the commands that follow at a new OCI stand-in, with a cluster of that type.
// oci unasked fails if it has had a call.
func ociAPI(t *testing.T, ca string) func(*testscript.TestScript, bool, []string) {
	var apis sync.Map // by script
	return func(ts *testscript.TestScript, _ bool, args []string) {
		if last, ok := apis.Load(ts); ok && args[0] == "unasked" {
			if calls := last.(*oci.Service).Calls(oci.Any); calls > 0 {
				ts.Fatalf("OCI has had %d calls", calls)
			}
			return
		}
		program, err := exec.LookPath("okenode")
		ts.Check(err)
		ts.Check(oci.BuildChild(filepath.Dir(program)))
		api := oci.Start(t)
		apis.Store(ts, api)
		if api.SetCluster(oci.Cluster{Type: args[0], PrivateEndpoint: "192.0.2.100:6443", Version: "v1.34.2", CA: ca}); len(args) > 1 {
			api.Revoke(oci.UseClusters)
		}
		for _, setting := range append(api.InstanceEnv(), instance.URLVariable+"="+ts.Getenv("STAND_IN")) {
			name, value, _ := strings.Cut(setting, "=")
			ts.Setenv(name, value)
		}
	}
}

// exits STATUS PROGRAM ARG... runs a program that must fail with just that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// tree DIR prints the name, mode, time and content of everything in a directory.
func tree(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(filepath.Walk(ts.MkAbs(args[0]), func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		content := ""
		if !info.IsDir() {
			content = ts.ReadFile(path)
		}
		_, err = fmt.Fprintf(ts.Stdout(), "%s %v %v %q\n", path, info.Mode(), info.ModTime(), content)
		return err
	}))
}
