package oke

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"okenode/probes/host"
	"okenode/test/fakehost"
)

var hooks = Hooks{
	BeforeJoin: []Hook{{[]string{"/hooks/a"}, time.Second}, {[]string{"/hooks/b", "--token=S3CRET"}, time.Minute}},
	AfterJoin:  []Hook{{[]string{"/hooks/c"}, time.Hour}},
}

func TestAFailedHooksOutputStaysOutOfTheReport(t *testing.T) {
	h, s := machine(t)
	s.Hooks = hooks
	h.On("/hooks/a", fakehost.Exit(3, "token S3CRET refused"))
	if res := h.PassOne(s); res.Reason != "HookFailed" || !strings.HasSuffix(res.Message, "exit status 3") {
		t.Errorf("got %+v", res.Finding)
	}
}

func TestHooksRunInOrderAndOnlyAFailedOneRunsAgain(t *testing.T) {
	const a, b, oke, c = "/hooks/a 1s,", "/hooks/b 1m0s,", "oke 7m0s,", "/hooks/c 1h0m0s,"
	for _, tc := range []struct{ failing, verdict, text, jobs string }{
		{"nothing", "ok", "", a + b + oke + c},
		{"/hooks/b", "blocked HookFailed", "hooks.beforeJoin[1] (b) failed: program: stopped at its time limit", a + b + b + oke + c},
		{bootstrap, "failed BootstrapFailed", "stopped at its time limit", a + b + oke + oke + c},
		{"/hooks/c", "blocked HookFailed", "hooks.afterJoin[0] (c) failed", a + b + oke + c + c},
	} {
		t.Run(tc.failing+" fails", func(t *testing.T) {
			h, s := machine(t)
			s.Hooks = hooks
			h.On(tc.failing, func([]string) (string, error) {
				return "", &host.ExitError{Program: "program", Status: "stopped at its time limit"}
			})
			plan, res := h.PlanOne(s), h.PassOne(s)
			expect(t, res, tc.verdict, tc.text)
			if shown := fmt.Sprint(plan, res); strings.Contains(shown, "S3CRET") {
				t.Errorf("a hook's argument shows: %s", shown)
			}
			h.On("/hooks/", fakehost.Say(""))
			h.On(bootstrap, joins(t, h))
			for range 2 {
				expect(t, h.PassOne(s), "ok", "")
			}
			var jobs strings.Builder
			for _, job := range h.Jobs {
				fmt.Fprintf(&jobs, "%s %v,", job.Argv[0], job.Timeout)
			}
			if jobs.String() != tc.jobs {
				t.Errorf("got %s, want %s", &jobs, tc.jobs)
			}
		})
	}
}

func TestCredentialProviderThatAHookInstallsIsUsed(t *testing.T) {
	h, s := machine(t)
	s.Hooks = hooks
	h.On("/hooks/a", func([]string) (string, error) {
		installProvider(h)
		return "", nil
	})
	expect(t, h.PassOne(s), "ok", "")
	if calls := h.Called(bootstrap); len(calls) != 1 || !strings.HasSuffix(calls[0], providerFlags) || !strings.Contains(h.Text(flagsPath), providerFlags) {
		t.Errorf("calls %q, flags %s", calls, h.Text(flagsPath))
	}
}
