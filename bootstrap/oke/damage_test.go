package oke

import (
	"testing"

	"okenode/bootstrap/upgrade"
)

func TestDamagedFileBringsNoSecondJoin(t *testing.T) {
	for _, c := range []struct{ name, content, verdict, text string }{
		{hooksFile.Path, "\x00\x00\x00", "unknown CannotPlan", hooksFile.Path + " is damaged; remove it"},
		{hooksFile.Path, `{"version": 1, "after": -1}`, "ok", ""},
		{upgrade.RequestFile.Path, `{"version": 1, "to`, "ok", ""},
	} {
		h, s := machine(t)
		s.Hooks = hooks
		expect(t, h.PassOne(s), "ok", "")
		h.WriteFile(c.name, c.content)
		expect(t, h.PassOne(s), c.verdict, c.text)
		h.Remove(c.name)
		if expect(t, h.PassOne(s), "ok", ""); len(h.Called(bootstrap)) != 1 {
			t.Errorf("%+v: %q", c, h.Calls)
		}
	}
}
