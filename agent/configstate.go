package agent

import (
	"cmp"
	"slices"
	"time"

	"okenode/agent/config"
	"okenode/agent/report"
	"okenode/probes"
	"okenode/probes/result"
)

// This file has the loop's part in a reload, and the versions that `kubectl okenode drift` compares.

// newConfig arrives for the first config, and for each that a reload applies.
type newConfig struct {
	*config.Config
	gpus gpuSetup
	// noUpgrade is for the report's field of that name.
	noUpgrade string
}

// configFile is how the file on the disk compares with the config in effect.
type configFile struct {
	modified time.Time
	finding  result.Finding
}

// takeConfig leaves every verdict as it is, until its check or step has run under the new config.
func (s *daemonState) takeConfig(cfg newConfig) {
	s.report.Shape, s.report.Versions.Config = cfg.Instance.Shape, cfg.Digest()
	s.report.NoUpgrade = cfg.noUpgrade
	s.takeGPUs(cfg.gpus)
	if s.gpus.taint == "" {
		s.dropCheck(taintCheck)
	}
	s.effects.repeatIntent = true
}

// takeConfigFile lists config.applied only once it has had something to say.
func (s *daemonState) takeConfigFile(file configFile) {
	s.report.ConfigModified = file.modified
	_, hadAlarm := s.alarms[report.AppliedCheck]
	if file.finding.State != result.OK || hadAlarm {
		s.setCheck(result.Result{Name: report.AppliedCheck, Finding: file.finding})
	}
}

// dropCheck is for one that the config no longer has.
func (s *daemonState) dropCheck(name string) {
	s.report.Checks = slices.DeleteFunc(s.report.Checks, func(res result.Result) bool { return res.Name == name })
	s.closeAlarm(name)
	delete(s.logged, name)
}

// takeVersions keeps what an outcome cannot tell, as during a pause.
func (s *daemonState) takeVersions(seen probes.Versions) {
	known := &s.report.Versions
	known.Driver = cmp.Or(seen.Driver, known.Driver)
	known.VBIOS = cmp.Or(seen.VBIOS, known.VBIOS)
	known.AdapterFirmware = cmp.Or(seen.AdapterFirmware, known.AdapterFirmware)
}
