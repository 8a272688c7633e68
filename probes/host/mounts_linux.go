package host

import "github.com/moby/sys/mountinfo"

var parseMounts = mountinfo.GetMountsFromReader
