package hostsettings

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonSettingNotRestored = result.Reason{Code: "SettingNotRestored"}
)
