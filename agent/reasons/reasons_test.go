package reasons

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"okenode/probes"
	"okenode/probes/instance"
)

func TestEveryReasonHasAMeaningAndARemedyInWholeSentences(t *testing.T) {
	unfinished := regexp.MustCompile(`…|\.\.\.|%[a-z]\b`)
	for _, entry := range All() {
		for field, text := range map[string]string{"Meaning": entry.Meaning, "Remedy": entry.Remedy} {
			if !strings.HasSuffix(text, ".") || unfinished.MatchString(text) {
				t.Errorf("%s needs a %s that ends with a full stop, and has no ellipsis or format verb; it has %q",
					entry.Code, field, text)
			}
		}
	}
}

func TestEverySourceHasASummaryAndANameOfItsOwn(t *testing.T) {
	for _, source := range Catalog() {
		found, _ := FindSource(source.Name)
		if source.Summary == "" || found.Summary != source.Summary {
			t.Errorf("%s has the summary %q, and its name finds %q", source.Name, source.Summary, found.Summary)
		}
	}
}

func TestACodeHasOneDeclarationInAnyLetterCase(t *testing.T) {
	all := All()
	for _, source := range Catalog() {
		for _, reason := range source.Reasons {
			first := slices.IndexFunc(all, func(e Entry) bool { return strings.EqualFold(e.Code, reason.Code) })
			if all[first].Reason != reason {
				t.Errorf("%s has a second declaration of %s; use the first:\n%+v\n%+v", source.Name, reason.Code, reason, all[first])
			}
		}
	}
}

func TestAReasonHoldsOnlyIfItIsAboutTheMachine(t *testing.T) {
	for code, want := range map[string]bool{
		"GPULost": true, "DiskHasData": true, "CheckTimeout": true, "NoEffect": true,
		"NotChecked": false, "NoGPUsOffered": false, "MaintenanceScheduled": false, "NotDrained": false,
		"Recovered": false, "ChecksPass": false, "TaintMissing": false,
	} {
		if entry, found := Find(code); !found || entry.CanHold != want {
			t.Errorf("%s: got %+v, want holds %v", code, entry, want)
		}
	}
	suite := probes.New(nil, instance.Shape{}, instance.Instance{}, probes.Settings{}, nil)
	for _, check := range suite.Results() {
		if canHold(check.Name) == (check.About() == "cluster") {
			t.Errorf("%s has the subject %s, which otherClusterChecks does not agree with", check.Name, check.About())
		}
	}
}

func TestClosestSuggestsOnlyWhatIsNear(t *testing.T) {
	for word, want := range map[string]string{
		"GPULots": "GPULost", "disk-has-data": "DiskHasData", "gpu.cuont": "gpu.count",
		"dmesg.txt": "", "Banana": "", "": "",
	} {
		if got := Closest(word); got != want {
			t.Errorf("%q: got %q, want %q", word, got, want)
		}
	}
}

func TestEveryPhaseConditionAndActionIsExplained(t *testing.T) {
	const words = "Starting Preparing Joining held Ready Unhealthy Blocked Stopped GPUHealthy reset-gpu reboot service"
	for word := range strings.FieldsSeq(words) {
		_, isReason := Find(word)
		if _, isTerm := FindSource(word); !isReason && !isTerm {
			t.Errorf("%s is not explained", word)
		}
	}
}
