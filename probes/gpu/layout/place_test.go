package layout_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"okenode/probes/gpu/layout"
	"okenode/probes/gpu/sample"
	"okenode/test/fakegpu"
	"okenode/test/fakehost"
)

func TestMain(m *testing.M) { fakegpu.Main(m) }

// kinds restates NVIDIA's MIG guide, so that the brute force shares nothing with the code under test.
// starts has the memory slots at which one may begin, and shares the sizes of its compute instances.
var kinds = []struct {
	slices, slots, most int
	starts, shares      []int
}{
	{1, 1, 7, []int{0, 1, 2, 3, 4, 5, 6}, []int{1}},
	{1, 1, 1, []int{0, 1, 2, 3, 4, 5, 6}, []int{1}}, // +me
	{1, 2, 4, []int{0, 2, 4, 6}, []int{1}},
	{2, 2, 3, []int{0, 2, 4}, []int{1, 2}},
	{3, 4, 2, []int{0, 4}, []int{1, 2, 3}},
	{4, 4, 1, []int{0}, []int{1, 2, 4}},
	{7, 8, 1, []int{0}, []int{1, 2, 3, 4, 7}},
}

var namesOfKinds = map[string]string{
	"h100":    "1g.10gb 1g.10gb+me 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb",
	"h200":    "1g.18gb 1g.18gb+me 1g.35gb 2g.35gb 3g.71gb 4g.71gb 7g.141gb",
	"a100-40": "1g.5gb 1g.5gb+me 1g.10gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb",
	"a100-80": "1g.10gb 1g.10gb+me 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb",
	"a10":     "1g.10gb 1g.10gb+me 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb", // it has none of them
}

// part is a device that is wanted, or the slices that an instance has left.
type part struct{ kind, slices int }

// placeable tries every way to fill the memory slots from slot on, and to share the devices out among the instances.
func placeable(devices, instances []part, slot, slicesLeft int) bool {
	if slot == 8 {
		return shareOut(devices, instances)
	}
	for i, k := range kinds {
		alike := len(slices.DeleteFunc(slices.Clone(instances), func(p part) bool { return p.kind != i }))
		if slices.Contains(k.starts, slot) && k.slices <= slicesLeft && alike < k.most &&
			placeable(devices, append(slices.Clone(instances), part{i, k.slices}), slot+k.slots, slicesLeft-k.slices) {
			return true
		}
	}
	return placeable(devices, instances, slot+1, slicesLeft)
}

func shareOut(devices, instances []part) bool {
	if len(devices) == 0 {
		return true
	}
	d := devices[0]
	for i, room := range instances {
		if room.kind == d.kind && room.slices >= d.slices && slices.Contains(kinds[d.kind].shares, d.slices) {
			rest := slices.Clone(instances)
			if rest[i].slices -= d.slices; shareOut(devices[1:], rest) {
				return true
			}
		}
	}
	return false
}

// randomDevices keeps near a full GPU, where a wrong answer is likeliest.
func randomDevices(random *rand.Rand, names []string) (devices []part, counts map[string]int) {
	counts = map[string]int{}
	for left := 3 + random.IntN(5); left > 0; {
		kind := random.IntN(len(kinds))
		share, name := kinds[kind].slices, names[kind]
		if random.IntN(3) == 0 {
			if share = 1 + random.IntN(share); share < kinds[kind].slices {
				name = fmt.Sprint(share, "c.", name)
			}
		}
		for n := 1 + random.IntN(3); n > 0 && share <= left+1 && left > 0; n-- {
			devices, left = append(devices, part{kind, share}), left-share
			counts[name]++
		}
	}
	return devices, counts
}

func TestLayoutIsAcceptedExactlyIfItCanBePlacedAndIsThenMade(t *testing.T) {
	const perModel, perOrder = 250, 8
	for seed, model := range slices.Sorted(maps.Keys(namesOfKinds)) {
		t.Run(model, func(t *testing.T) {
			random, gpus := rand.New(rand.NewPCG(uint64(seed), 0)), fakegpu.New(t, fakehost.New(t, nil), perOrder, "model="+model)
			now := gpus.Order()
			cards := layout.OfSample(now)[:1]
			var accepted []*sample.Layout
			var wanted []map[string]int
			seen, split, media := map[string]bool{}, 0, 0
			for len(seen) < perModel {
				devices, counts := randomDevices(random, strings.Fields(namesOfKinds[model]))
				text := strings.NewReplacer("map[", "{", "]", "}", ":", ": ", " ", ", ").Replace(fmt.Sprint(counts))
				if seen[text] {
					continue
				}
				seen[text] = true
				file, err := layout.Parse([]byte("{version: v1, mig-configs: {x: [{devices: all, mig-enabled: true, mig-devices: " + text + "}]}}"))
				if err != nil {
					t.Fatal(err)
				}
				layouts, err := file.Resolve("x", cards)
				if can := model != "a10" && placeable(devices, nil, 0, 7); can != (err == nil) {
					t.Fatalf("%s can be placed: %v; got %v", text, can, err)
				} else if can {
					accepted, wanted = append(accepted, layouts[0]), append(wanted, counts)
					split, media = split+min(1, strings.Count(text, "c.")), media+strings.Count(text, "+me")
				}
			}
			t.Logf("%d layouts, %d accepted: %d with compute splits, %d with +me", len(seen), len(accepted), split, media)
			if model != "a10" && min(split, media, len(accepted)-split, perModel-len(accepted)) < 20 {
				t.Error("the layouts are too much alike to show anything")
			}
			// Each is made over what the one before has left.
			for first := 0; first < len(accepted); first += perOrder {
				var orders []sample.Order
				for i, l := range accepted[first:min(first+perOrder, len(accepted))] {
					orders = append(orders, sample.Order{Address: now.GPUs[i].Address, Layout: *l})
				}
				for i, g := range gpus.Order(orders...).GPUs[:len(orders)] {
					if got := g.Layout(); !maps.Equal(layout.Devices(got), wanted[first+i]) || !reflect.DeepEqual(inOrder(got), inOrder(orders[i].Layout)) {
						t.Fatalf("%v was ordered as %+v, and reads back as %+v", wanted[first+i], orders[i].Layout, got)
					}
				}
			}
		})
	}
}

func inOrder(l sample.Layout) sample.Layout {
	slices.SortFunc(l.Instances, func(a, b sample.Instance) int { return a.Start - b.Start })
	for _, i := range l.Instances {
		slices.Sort(i.Compute)
	}
	return l
}

func TestTableStandsInForADriverThatListsNoProfiles(t *testing.T) {
	for model := range namesOfKinds {
		gpus := fakegpu.New(t, fakehost.New(t, nil), 1, "model="+model)
		profiles := func() (all []string) {
			for _, p := range layout.OfSample(gpus.Order())[0].Profiles {
				all = append(all, fmt.Sprint(p.Name, p.Slices, p.Max, p.Size, p.Starts))
			}
			return slices.Sorted(slices.Values(all))
		}
		listed := profiles()
		if gpus.Set("model="+model, "oldprofiles"); !slices.Equal(profiles(), listed) {
			t.Errorf("%s: the table has %q, and the driver %q", model, profiles(), listed)
		}
	}
}
