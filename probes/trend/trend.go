// Package trend remembers what one look cannot tell: how far a counter rose, and how long something has held.
// Its times count from boot, so setting the clock changes nothing.
package trend

import (
	"slices"
	"time"
)

const (
	// Memory is how long a rise is remembered.
	Memory   = time.Hour
	maxRises = 64
)

// Counter follows a number that only goes up, unless its device is reset.
type Counter struct {
	Last  *uint64 `json:"last,omitempty"`
	Rises []Rise  `json:"rises,omitempty"`
}

// Rise is an increase between two looks.
type Rise struct {
	At time.Duration `json:"at"`
	By uint64        `json:"by"`
}

// See takes the next value. The first, and one that fell, is only a baseline.
func (c *Counter) See(value uint64, now time.Duration) {
	if c.Last != nil && value > *c.Last {
		c.Rises = append(c.Rises[max(0, len(c.Rises)+1-maxRises):], Rise{now, value - *c.Last})
	}
	c.Last, c.Rises = &value, slices.DeleteFunc(c.Rises, func(r Rise) bool { return now-r.At > Memory })
}

// Peak returns the most by which the counter rose within any window that is still remembered.
func (c *Counter) Peak(window time.Duration) (peak uint64) {
	var sum uint64
	first := 0
	for _, r := range c.Rises {
		for sum += r.By; r.At-c.Rises[first].At > window; first++ {
			sum -= c.Rises[first].By
		}
		peak = max(peak, sum)
	}
	return peak
}

// Streak follows something that counts only once it has lasted.
type Streak struct {
	since time.Duration
	looks int
}

// See takes the next look, and reports whether it has held for three looks in a row and for at least the time given.
func (s *Streak) See(holds bool, now, atLeast time.Duration) bool {
	if !holds {
		*s = Streak{}
		return false
	}
	if s.looks++; s.looks == 1 {
		s.since = now
	}
	return s.looks >= 3 && now-s.since >= atLeast
}
