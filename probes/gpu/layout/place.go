package layout

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"okenode/probes/gpu/sample"
)

// deviceName is what a pod gets: a whole instance such as 3g.40gb, or a part of one such as 1c.3g.40gb.
var deviceName = regexp.MustCompile(`^(?:([1-8])c\.)?(([1-8])g\.\d{1,4}gb(?:[+-][a-z.,]+)?)$`)

// maxDevices is more than any GPU can be partitioned into, and bounds the search.
const maxDevices = 8

// partition returns the GPU instances that give the devices, each with its placement.
func (c Card) partition(devices map[string]int) ([]sample.Instance, error) {
	var instances []sample.Instance
	for _, name := range largestFirst(devices) {
		profile, computeSlices, err := c.parseDevice(name)
		if err != nil {
			return nil, err
		}
		hasRoomForDevice := func(i sample.Instance) bool {
			return i.Profile == profile.Name && sum(i.Compute)+computeSlices <= profile.Slices
		}
		for range devices[name] {
			at := slices.IndexFunc(instances, hasRoomForDevice)
			if at < 0 {
				at = len(instances)
				instances = append(instances, sample.Instance{Profile: profile.Name})
			}
			instances[at].Compute = append(instances[at].Compute, computeSlices)
		}
	}
	slices.SortStableFunc(instances, func(a, b sample.Instance) int {
		return c.profile(b.Profile).Size - c.profile(a.Profile).Size
	})
	if !c.hasRoom(instances) || !c.place(instances, 0) {
		return nil, fmt.Errorf("%s do not fit on one %s; ask for fewer, and see `okenode mig profiles`",
			Describe(sample.Layout{Enabled: true, Instances: instances}), c.Name)
	}
	return instances, nil
}

// parseDevice returns the profile of a device's GPU instance, and the slices of its compute instance.
func (c Card) parseDevice(name string) (profile sample.Profile, computeSlices int, err error) {
	parts := deviceName.FindStringSubmatch(name)
	computePrefix, profileName, profileSlices := parts[1], parts[2], parts[3]
	profile = c.profile(profileName)
	if profile.Name == "" {
		var names []string
		for _, p := range c.Profiles {
			names = append(names, p.Name)
		}
		return profile, 0, fmt.Errorf("the %s has no profile %s; did you mean %s? It has %s",
			c.Name, profileName, nearest(profileName, names), strings.Join(names, ", "))
	}
	computeSlices, _ = strconv.Atoi(cmp.Or(computePrefix, profileSlices)) // deviceName allows only a digit
	if !hasComputeProfile(profile, computeSlices) {
		return profile, 0, fmt.Errorf("%s has no compute instance of %d slices; ask for fewer, or for %[1]s whole",
			profile.Name, computeSlices)
	}
	return profile, computeSlices, nil
}

// hasComputeProfile reports whether NVIDIA offers a compute instance of this size inside the profile.
func hasComputeProfile(p sample.Profile, computeSlices int) bool {
	if computeSlices == p.Slices {
		return true
	}
	if computeSlices == 3 && p.Slices == 4 {
		return false
	}
	return computeSlices < p.Slices && computeSlices <= 4
}

func largestFirst(devices map[string]int) []string {
	names := slices.Sorted(maps.Keys(devices)) // each starts with its number of slices
	slices.Reverse(names)
	return slices.DeleteFunc(names, func(name string) bool { return devices[name] == 0 })
}

func sum(numbers []int) (total int) {
	for _, n := range numbers {
		total += n
	}
	return total
}

func (c Card) profile(name string) sample.Profile {
	if i := slices.IndexFunc(c.Profiles, func(p sample.Profile) bool { return p.Name == name }); i >= 0 {
		return c.Profiles[i]
	}
	return sample.Profile{}
}

func (c Card) hasRoom(instances []sample.Instance) bool {
	free, count := 0, map[string]int{}
	for _, p := range c.Profiles {
		free = max(free, p.Slices)
	}
	for _, i := range instances {
		p := c.profile(i.Profile)
		count[p.Name]++
		free -= p.Slices
		if free < 0 || count[p.Name] > p.Max {
			return false
		}
	}
	return true
}

// place tries every start, since the first that is free may leave no room for the rest.
// taken has a bit for each slot.
func (c Card) place(instances []sample.Instance, taken uint64) bool {
	if len(instances) == 0 {
		return true
	}
	p := c.profile(instances[0].Profile)
	for _, start := range p.Starts {
		slots := (uint64(1)<<p.Size - 1) << start
		instances[0].Start = start
		if taken&slots == 0 && c.place(instances[1:], taken|slots) {
			return true
		}
	}
	return false
}

// Devices counts what pods can get of a layout, by name.
// An instance without a compute instance gives them nothing.
func Devices(l sample.Layout) map[string]int {
	devices := map[string]int{}
	for _, i := range l.Instances {
		for _, computeSlices := range i.Compute {
			if strings.HasPrefix(i.Profile, fmt.Sprint(computeSlices, "g")) {
				devices[i.Profile]++
			} else {
				devices[fmt.Sprint(computeSlices, "c.", i.Profile)]++
			}
		}
	}
	return devices
}

// Describe puts a layout into words. Two that differ only in placement get the same description.
func Describe(l sample.Layout) string {
	if !l.Enabled {
		return "MIG off"
	}
	var parts []string
	devices := Devices(l)
	for _, name := range largestFirst(devices) {
		parts = append(parts, fmt.Sprint(devices[name], " x ", name))
	}
	empty := 0
	for _, instance := range l.Instances {
		if len(instance.Compute) == 0 {
			empty++
		}
	}
	if empty > 0 {
		parts = append(parts, fmt.Sprint(empty, " unfinished"))
	}
	return cmp.Or(strings.Join(parts, " + "), "MIG on, no instances")
}

// Summary describes the layouts of a machine's GPUs, leaving out those that are nil.
func Summary(layouts []*sample.Layout) string {
	var order []string
	count := map[string]int{}
	for _, l := range layouts {
		if l != nil {
			text := Describe(*l)
			count[text]++
			if count[text] == 1 {
				order = append(order, text)
			}
		}
	}
	for i, text := range order {
		order[i] = fmt.Sprintf("%s on %d GPU", text, count[text])
		if count[text] > 1 {
			order[i] += "s"
		}
	}
	return cmp.Or(strings.Join(order, "; "), "no GPU has MIG")
}

// Current returns the layouts that the GPUs have.
func Current(s sample.Sample) []*sample.Layout {
	layouts := make([]*sample.Layout, len(s.GPUs))
	for i, g := range s.GPUs {
		if g.MIG.Known() {
			layouts[i] = new(g.Layout())
		}
	}
	return layouts
}
