package report_test

import (
	"encoding/json"
	"strings"
	"testing"

	"okenode/agent/report"
	"okenode/probes/result"
)

// A report may come from an older daemon or from a bundle, so its text has not always been cleaned.
func TestOutsideTextCannotSteerTheTerminalOrForgeARow(t *testing.T) {
	const escapes = "\x1b[2J\u009b\u202e\r"
	res := result.Result{
		Name:    "storage",
		Finding: result.Blocked.Because(result.Reason{Code: "Busy"}, "%s\nforged", escapes).Fix("%s", escapes),
		Notes:   []string{escapes, escapes + "\nforged"},
		Losses:  []string{escapes + "\nforged"},
		Changes: []result.Change{{Summary: escapes, Diff: "+" + escapes + "x\n"}},
	}
	r := report.Report{Phase: report.Ready, Shape: escapes, Steps: []result.Result{res}}
	var text, data strings.Builder
	if r.Print(&text, true) != nil || report.WriteJSON(&data, r) != nil {
		t.Fatal("the report cannot be written")
	}
	for _, shown := range []string{
		text.String(), data.String(), r.Tables(true),
		r.StatusText(false), r.CheckText(false), r.PlanText(true, escapes), r.OutcomeText(""),
	} {
		if strings.ContainsAny(shown, "\x1b\u009b\u202e\r") || strings.Contains(shown, "\nforged") {
			t.Errorf("got %q", shown)
		}
	}
	var read report.Report
	if err := json.Unmarshal([]byte(data.String()), &read); err != nil || read.Shape != escapes {
		t.Errorf("JSON gives %q, %v", read.Shape, err)
	}
}
