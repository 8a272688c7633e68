package diag

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"okenode/probes/gpu/diag/measure"
	"okenode/probes/internal/probetest"
	"okenode/probes/result"
)

func TestWhatARealH200MeasuredPassesItsShapesFloors(t *testing.T) {
	text, err := os.ReadFile("../testdata/real-h200/diag.json")
	probetest.Must(t, err)
	var last measure.Message
	probetest.Must(t, json.Unmarshal(text, &last))

	gpus := []string{"0000:00:06.0"}
	got := Judge(Record{Shape: "BM.GPU.H200.8", GPUs: gpus, Attempts: []Attempt{{Pass: last.SoFar}}})
	if got.State != result.OK || got.unconfirmed || !slices.Equal(got.Tested, gpus) {
		t.Errorf("got %+v", got)
	}
}
