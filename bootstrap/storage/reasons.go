package storage

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonArrayStarting     = result.Reason{Code: "ArrayStarting"}
	ReasonArraysConflict    = result.Reason{Code: "ArraysConflict"}
	ReasonBootDisk          = result.Reason{Code: "BootDisk"}
	ReasonDiskHasData       = result.Reason{Code: "DiskHasData"}
	ReasonDiskInUse         = result.Reason{Code: "DiskInUse"}
	ReasonDiskUnreadable    = result.Reason{Code: "DiskUnreadable"}
	ReasonDisksAmbiguous    = result.Reason{Code: "DisksAmbiguous"}
	ReasonDisksLeftAlone    = result.Reason{Code: "DisksLeftAlone"}
	ReasonDisksMissing      = result.Reason{Code: "DisksMissing"}
	ReasonFilesystemUnknown = result.Reason{Code: "FilesystemUnknown"}
	ReasonHomeExposed       = result.Reason{Code: "HomeExposed"}
	ReasonLabelFailed       = result.Reason{Code: "LabelFailed"}
	ReasonLabelWrong        = result.Reason{Code: "LabelWrong"}
	ReasonLevelDiffers      = result.Reason{Code: "LevelDiffers"}
	ReasonMountBusy         = result.Reason{Code: "MountBusy"}
	ReasonMountPointTaken   = result.Reason{Code: "MountPointTaken"}
	ReasonNotAdoptable      = result.Reason{Code: "NotAdoptable"}
	ReasonStaleFstabEntry   = result.Reason{Code: "StaleFstabEntry"}
	ReasonToolMissing       = result.Reason{Code: "ToolMissing"}
	ReasonWipeNotCovered    = result.Reason{Code: "WipeNotCovered"}
)
