package main

import (
	"encoding/binary"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"okenode/probes/gpu/sample"
)

// device asks one GPU.
type device struct {
	nvml.Device
	driver driver
	// gravest is the worst of the grave codes so far.
	gravest    sample.Code
	unanswered int
}

// grave are the codes that speak of the GPU and not of the query, the worst last.
var grave = []sample.Code{sample.CorruptedInfoROM, sample.ResetRequired, sample.IRQIssue, sample.InsufficientPower, sample.GPUIsLost}

// ask is the only way to a query, since calling a function that this driver lacks ends the process.
func ask[T any](d *device, function string, query func() (T, nvml.Return)) sample.Answer[T] {
	if !d.driver.has("nvmlDevice" + function) {
		return sample.Answer[T]{Code: sample.FunctionNotFound}
	}
	value, ret := query()
	code := sample.Code(ret)
	if code == sample.Success {
		return sample.Answer[T]{Value: value}
	}
	if !code.Inapplicable() {
		d.unanswered++
	}
	if slices.Index(grave, code) > slices.Index(grave, d.gravest) {
		d.gravest = code
	}
	return sample.Answer[T]{Code: code}
}

// orElse falls back to an older query.
func orElse[T any](newer sample.Answer[T], d *device, function string, older func() (T, nvml.Return)) sample.Answer[T] {
	if newer.Code.Inapplicable() {
		return ask(d, function, older)
	}
	return newer
}

func (d *device) sample() sample.GPU {
	g := sample.GPU{
		Name:     ask(d, "GetName", d.GetName).Value,
		UUID:     ask(d, "GetUUID", d.GetUUID).Value,
		Serial:   ask(d, "GetSerial", d.GetSerial).Value,
		Recovery: d.field(nvml.FI_DEV_GET_GPU_RECOVERY_ACTION, 1),
		Persistence: ask(d, "GetPersistenceMode", func() (bool, nvml.Return) {
			mode, ret := d.GetPersistenceMode()
			return mode == nvml.FEATURE_ENABLED, ret
		}),
		MemoryMiB: ask(d, "GetMemoryInfo", d.GetMemoryInfo).Value.Total >> 20,
		Capability: ask(d, "GetCudaComputeCapability", func() ([2]int, nvml.Return) {
			major, minor, ret := d.GetCudaComputeCapability()
			return [2]int{major, minor}, ret
		}).Value,

		Width:         ask(d, "GetCurrPcieLinkWidth", d.GetCurrPcieLinkWidth),
		MaxWidth:      ask(d, "GetMaxPcieLinkWidth", d.GetMaxPcieLinkWidth),
		MaxGeneration: ask(d, "GetMaxPcieLinkGeneration", d.GetMaxPcieLinkGeneration),
		Replays:       ask(d, "GetPcieReplayCounter", d.GetPcieReplayCounter),

		ClockEvents:       orElse(ask(d, "GetCurrentClocksEventReasons", d.GetCurrentClocksEventReasons), d, "GetCurrentClocksThrottleReasons", d.GetCurrentClocksThrottleReasons),
		Temperature:       ask(d, "GetTemperature", func() (uint32, nvml.Return) { return d.GetTemperature(nvml.TEMPERATURE_GPU) }),
		TemperatureLimit:  d.threshold(nvml.TEMPERATURE_THRESHOLD_GPU_MAX),
		MemoryTemperature: d.field(nvml.FI_DEV_MEMORY_TEMP, 1),
		MemoryLimit:       d.threshold(nvml.TEMPERATURE_THRESHOLD_MEM_MAX),
	}
	g.MIG, g.MIGAfterReset = d.migMode()
	d.memory(&g)
	d.nvlink(&g)
	g.Code, g.Unanswered = d.gravest, d.unanswered
	return g
}

func (d *device) threshold(kind nvml.TemperatureThresholds) sample.Answer[uint32] {
	return ask(d, "GetTemperatureThreshold", func() (uint32, nvml.Return) { return d.GetTemperatureThreshold(kind) })
}

// field returns a field's sum over its first scopes, which for a link's field are the links.
func (d *device) field(id uint32, scopes int) sample.Answer[uint64] {
	return ask(d, "GetFieldValues", func() (sum uint64, _ nvml.Return) {
		values := make([]nvml.FieldValue, scopes)
		for i := range values {
			values[i] = nvml.FieldValue{FieldId: id, ScopeId: uint32(i)}
		}
		if ret := d.GetFieldValues(values); ret != nvml.SUCCESS {
			return 0, ret
		}
		for _, v := range values {
			if ret := nvml.Return(v.NvmlReturn); ret != nvml.SUCCESS {
				return 0, ret
			}
			switch nvml.ValueType(v.ValueType) {
			case nvml.VALUE_TYPE_UNSIGNED_LONG, nvml.VALUE_TYPE_UNSIGNED_LONG_LONG, nvml.VALUE_TYPE_SIGNED_LONG_LONG:
				sum += binary.NativeEndian.Uint64(v.Value[:])
			case nvml.VALUE_TYPE_UNSIGNED_SHORT:
				sum += uint64(binary.NativeEndian.Uint16(v.Value[:]))
			default:
				sum += uint64(binary.NativeEndian.Uint32(v.Value[:]))
			}
		}
		return sum, nvml.SUCCESS
	})
}

func (d *device) memory(g *sample.GPU) {
	g.Uncorrected = ask(d, "GetTotalEccErrors", func() (uint64, nvml.Return) {
		return d.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC)
	})
	g.SRAMExceeded = ask(d, "GetSramEccErrorStatus", func() (bool, nvml.Return) {
		status, ret := d.GetSramEccErrorStatus()
		return status.BThresholdExceeded != 0, ret
	})
	g.RepairPending = ask(d, "GetRepairStatus", func() (bool, nvml.Return) {
		status, ret := d.GetRepairStatus()
		return status.BChannelRepairPending != 0 || status.BTpcRepairPending != 0, ret
	})
	g.Rows = ask(d, "GetRemappedRows", func() (sample.Spares, nvml.Return) {
		_, uncorrectable, pending, failed, ret := d.GetRemappedRows()
		return sample.Spares{Used: uncorrectable, Pending: pending, Failed: failed}, ret
	})
	g.Pages = ask(d, "GetRetiredPagesPendingStatus", func() (sample.Spares, nvml.Return) {
		pending, ret := d.GetRetiredPagesPendingStatus()
		return sample.Spares{Pending: pending == nvml.FEATURE_ENABLED}, ret
	})
	for _, cause := range []nvml.PageRetirementCause{nvml.PAGE_RETIREMENT_CAUSE_MULTIPLE_SINGLE_BIT_ECC_ERRORS, nvml.PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR} {
		if g.Pages.Known() {
			g.Pages.Value.Used += len(ask(d, "GetRetiredPages", func() ([]uint64, nvml.Return) { return d.GetRetiredPages(cause) }).Value)
		}
	}
}

func (d *device) nvlink(g *sample.GPU) {
	g.Fabric = orElse(ask(d, "GetGpuFabricInfoV", func() (sample.Fabric, nvml.Return) {
		info, ret := d.GetGpuFabricInfoV().V2()
		return sample.Fabric{State: info.State, Status: info.Status, Health: info.HealthMask}, ret
	}), d, "GetGpuFabricInfo", func() (sample.Fabric, nvml.Return) {
		info, ret := d.GetGpuFabricInfo()
		return sample.Fabric{State: info.State, Status: info.Status}, ret
	})
	g.Links = ask(d, "GetNvLinkState", func() (up []bool, _ nvml.Return) {
		for link := range nvml.NVLINK_MAX_LINKS {
			if state, ret := d.GetNvLinkState(link); ret == nvml.SUCCESS {
				up = append(up, state == nvml.FEATURE_ENABLED)
			} else if !sample.Code(ret).Inapplicable() {
				return nil, ret
			}
		}
		if len(up) == 0 {
			return nil, nvml.ERROR_NOT_SUPPORTED
		}
		return up, nvml.SUCCESS
	})
	// Recoveries only: replays and bit errors also rise on healthy links. Each generation counts them elsewhere.
	links := len(g.Links.Value)
	if g.LinkErrors.Code = sample.NotSupported; links == 0 {
		return
	}
	if g.LinkErrors = d.field(nvml.FI_DEV_NVLINK_ERROR_DL_RECOVERY, links); g.LinkErrors.Code.Inapplicable() {
		g.LinkErrors = d.field(nvml.FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS, links)
	}
	g.LinkErrors = orElse(g.LinkErrors, d, "GetNvLinkErrorCounter", func() (sum uint64, _ nvml.Return) {
		for link := range links {
			n, ret := d.GetNvLinkErrorCounter(link, nvml.NVLINK_ERROR_DL_RECOVERY)
			if ret != nvml.SUCCESS {
				return 0, ret
			}
			sum += n
		}
		return sum, nvml.SUCCESS
	})
}
