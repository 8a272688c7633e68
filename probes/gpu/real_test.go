package gpu

import (
	"encoding/json"
	"os"
	"reflect"
	"testing"

	"okenode/probes/gpu/layout"
	"okenode/probes/gpu/sample"
	"okenode/probes/instance"
	"okenode/probes/internal/probetest"
	"okenode/probes/result"
)

// likeTheRealH200 sets only what varies between machines and moments. The rest is the stand-in's idea of an H200.
// The real one had NVLink disabled: its links answered NOT_SUPPORTED (-3), and it was in no fabric.
const likeTheRealH200 = "driver 580.178.04\n" +
	"gpu 0000:00:06.0 GPU-00000000-0000-4000-8000-000000000000 1650000000000 model=h200 " +
	"links=-3 fabric=0 fabric_health=0 corrected=0 replays=2 clock_events=1 temperature=37 memory_temperature=38 " +
	"used_mib=0 power_mw=78736 energy_mj=2067202 memory_mhz=3201\n"

func realH200(t *testing.T) (s sample.Sample) {
	t.Helper()
	text, err := os.ReadFile("testdata/real-h200/nvml.json")
	probetest.Must(t, err)
	probetest.Must(t, json.Unmarshal(text, &s))
	return s
}

func TestTheStandInGivesTheSampleOfARealH200(t *testing.T) {
	want := realH200(t)
	m := newMachine(t, nil, likeTheRealH200)
	got, err := (&NVML{Host: m.Host, Timeout: m.Settings.Timeout, Program: m.Program}).FreshSample(t.Context())
	probetest.Must(t, err)

	// The stand-in has a name and a VBIOS of its own, and counts its memory in whole MiB.
	standIn, card := &got.GPUs[0], &want.GPUs[0]
	standIn.Name, standIn.VBIOS = card.Name, card.VBIOS
	const mib = 1 << 20
	*card.Telemetry.MemoryTotalBytes -= *card.Telemetry.MemoryTotalBytes % mib
	if !reflect.DeepEqual(got, want) {
		gotText, _ := json.Marshal(got)
		wantText, _ := json.Marshal(want)
		t.Errorf("the stand-in gives\n%s\nand the real GPU gave\n%s", gotText, wantText)
	}
}

func TestAnH200LikeTheRealOnePassesEveryCheckThatApplies(t *testing.T) {
	m := newMachine(t, pci("0x10de", "0x030200", "0000:00:06.0"), likeTheRealH200)
	m.Shape, m.Settings.Expected = instance.ShapeNamed(""), new(1)
	m.want(verdicts{
		"nvlink": result.Skipped.Because(ReasonNoNVLink, "no NVLink"),
		"fabric": result.Skipped.Because(ReasonNoFabric, "no NVLink fabric"),
	})
}

func TestOurTableHasTheMIGProfilesOfARealH200(t *testing.T) {
	byName := func(card layout.Card) map[string]sample.Profile {
		profiles := map[string]sample.Profile{}
		for _, p := range card.Profiles {
			p.MemoryMiB = 0 // the table has none
			profiles[p.Name] = p
		}
		return profiles
	}
	got := byName(layout.OfShape(instance.ShapeNamed("BM.GPU.H200.8"))[0])
	want := byName(layout.OfSample(realH200(t))[0])
	if len(want) != 7 || !reflect.DeepEqual(got, want) {
		t.Errorf("the table has %+v, and the driver %+v", got, want)
	}
}
