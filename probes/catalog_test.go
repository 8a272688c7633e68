package probes

import (
	"slices"
	"strings"
	"testing"

	"okenode/probes/kmsg"
	"okenode/probes/result"
	"okenode/probes/site"
)

func TestTheCatalogHasEveryCheckAfterTheCommonReasons(t *testing.T) {
	var names []string
	for _, source := range Catalog() {
		names = append(names, source.Name)
	}
	withSiteCheck := Settings{Health: Health{Site: []site.Check{{Name: "NAME", Subject: "runtime"}}}}
	if want := append([]string{"any check"}, Names(withSiteCheck)...); !slices.Equal(names, want) {
		t.Errorf("got %v, want %v", names, want)
	}
}

func TestEveryCheckAndEveryReasonIsExplained(t *testing.T) {
	declared := map[string]result.Reason{}
	for _, source := range Catalog() {
		if !strings.HasSuffix(source.Summary, ".") {
			t.Errorf("%s needs a sentence as its Summary", source.Name)
		}
		for _, reason := range source.Reasons {
			if !strings.HasSuffix(reason.Meaning, ".") || reason.Remedy == "" {
				t.Errorf("%s of %s needs a sentence as its Meaning, and a Remedy", reason.Code, source.Name)
			}
			if other, seen := declared[reason.Code]; seen && other != reason {
				t.Errorf("%s is declared twice", reason.Code)
			}
			declared[reason.Code] = reason
		}
	}
}

func TestAKernelLogRuleIsADeclaredReasonOfItsCheck(t *testing.T) {
	catalog := Catalog()
	for _, code := range kmsg.Reasons() {
		event, _ := kmsg.Lookup(code)
		explained := kmsg.Settings{}.Describe(event)
		check := catalog[slices.IndexFunc(catalog, func(s result.Source) bool { return s.Name == event.Check })]
		i := slices.IndexFunc(check.Reasons, func(r result.Reason) bool { return r.Code == code })
		if i < 0 {
			t.Errorf("%s does not list %s", check.Name, code)
			continue
		}
		reason := check.Reasons[i]
		sameAdvice := reason.Remedy == explained.Remedy && reason.Action == explained.Action
		if !sameAdvice || !strings.Contains(reason.Meaning, event.Meaning) {
			t.Errorf("declared as %+v, explained as %+v", reason, explained)
		}
	}
}
