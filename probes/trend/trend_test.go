package trend

import (
	"testing"
	"time"
)

func TestPeakIsTheLargestRememberedRiseWithinAWindow(t *testing.T) {
	for name, c := range map[string]struct {
		looks [][2]uint64 // minute and value
		want  uint64
	}{
		"never seen":                 {nil, 0},
		"a large total is no rise":   {[][2]uint64{{0, 9000}, {1, 9000}}, 0},
		"rises in a window add up":   {[][2]uint64{{0, 0}, {1, 2}, {5, 5}, {11, 6}}, 6},
		"rises far apart do not":     {[][2]uint64{{0, 0}, {1, 2}, {12, 5}, {23, 6}}, 3},
		"a fall is a new baseline":   {[][2]uint64{{0, 50}, {1, 3}, {2, 4}}, 1},
		"remembered for an hour":     {[][2]uint64{{0, 0}, {1, 7}, {61, 7}}, 7},
		"and then forgotten":         {[][2]uint64{{0, 0}, {1, 7}, {62, 7}}, 0},
		"a fall keeps what happened": {[][2]uint64{{0, 0}, {1, 7}, {2, 0}}, 7},
	} {
		var counter Counter
		for _, look := range c.looks {
			counter.See(look[1], time.Duration(look[0])*time.Minute)
		}
		if got := counter.Peak(10 * time.Minute); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestAStormOfRisesKeepsOnlyTheLatest(t *testing.T) {
	var c Counter
	for i := range 10_000 {
		c.See(uint64(i), time.Duration(i))
	}
	if len(c.Rises) != maxRises || cap(c.Rises) > 4*maxRises || c.Rises[maxRises-1].At != 9999 {
		t.Errorf("got %d rises with room for %d: %v", len(c.Rises), cap(c.Rises), c.Rises)
	}
}

func TestAStreakNeedsThreeLooksInARowAndItsTime(t *testing.T) {
	for _, c := range []struct {
		looks, want string // one a minute
		atLeast     time.Duration
	}{
		{"xxxx.", "..xx.", 0},
		{"xx.xx.xxx", "........x", 0},
		{".xxxxxxx", "......xx", 5 * time.Minute},
		{"xxxxx.xxxxx", "...........", 5 * time.Minute},
	} {
		var s Streak
		for i, look := range c.looks {
			if got := s.See(look == 'x', time.Duration(i)*time.Minute, c.atLeast); got != (c.want[i] == 'x') {
				t.Errorf("%s: look %d gives %v", c.looks, i, got)
			}
		}
	}
}
