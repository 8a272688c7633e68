package gpu

import (
	"encoding/json"
	"reflect"
	"testing"

	"okenode/probes/gpu/sample"
	"okenode/probes/internal/probetest"
	"okenode/probes/result"
)

// Release f7e9a78 stored samples in this form. Every field has a value, so a renamed one would be lost.
const storedSample = `{"code": 1, "driver": "570.148.08", "cuda": 12080, "refusal": "no", "gpus": [{
	"code": 16, "unanswered": 1, "address": "0000:0f:00.0", "name": "H100", "uuid": "GPU-a", "serial": "7",
	"pciID": 590352606, "memoryMiB": 81559, "capability": [9, 0], "recovery": {"value": 4}, "persistence": {"value": true},
	"mig": {"value": true}, "migAfterReset": true, "migDevices": {"value": {"0": "MIG-b"}},
	"profiles": [{"name": "7g.80gb", "slices": 7, "max": 1, "size": 8, "starts": [0], "memoryMiB": 80000}],
	"instances": {"value": [{"profile": "7g.80gb", "start": 0, "compute": [7]}]},
	"uncorrected": {"value": 2}, "sramExceeded": {"code": 25}, "repairPending": {"code": 13},
	"rows": {"value": {"used": 3, "pending": true, "failed": true}}, "pages": {"code": 3},
	"links": {"value": [true, false]}, "linkErrors": {"value": 5},
	"fabric": {"value": {"state": 3, "status": 999, "health": 170}},
	"width": {"value": 8}, "maxWidth": {"value": 16}, "maxGeneration": {"value": 5}, "replays": {"value": 9},
	"clockEvents": {"value": 128}, "temperature": {"value": 60}, "temperatureLimit": {"value": 87},
	"memoryTemperature": {"value": 70}, "memoryLimit": {"value": 95}}]}`

func TestAStoredSampleOpensWhole(t *testing.T) {
	var opened sample.Sample
	probetest.Must(t, json.Unmarshal([]byte(storedSample), &opened))
	written, err := json.Marshal(opened)
	probetest.Must(t, err)
	var got, want any
	probetest.Must(t, json.Unmarshal(written, &got))
	probetest.Must(t, json.Unmarshal([]byte(storedSample), &want))
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %s", written)
	}
}

func TestAGPUWithoutTheNVIDIAPartIsJudgedOnTheRest(t *testing.T) {
	f := healthy(t, lastGPU("uncorrected=1 rows=-3 pages=63 links_up=17")).look()
	for i := range f.gpus {
		f.gpus[i].NVIDIA = sample.NotNVIDIA()
	}
	probetest.Want(t, ECC(f), failed("UncorrectedECC", "", result.ResetGPU))
	probetest.Want(t, Remap(f), failed("SparesExhausted", "63", result.Service))
	probetest.Want(t, NVLink(f), failed("NVLinkDown", "17 of its 18", result.Reboot))
	probetest.Want(t, PCIe(f), ok)
	probetest.Want(t, Thermal(f), ok)
	for _, check := range []func(*Facts) result.Finding{Recovery, Persistence, MIG} {
		probetest.Want(t, check(f), unsupported)
	}
}
