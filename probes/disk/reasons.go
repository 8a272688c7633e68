package disk

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonArrayBroken         = result.Reason{Code: "ArrayBroken"}
	ReasonArrayDegraded       = result.Reason{Code: "ArrayDegraded"}
	ReasonArrayIncomplete     = result.Reason{Code: "ArrayIncomplete"}
	ReasonDiskFilling         = result.Reason{Code: "DiskFilling"}
	ReasonDiskFull            = result.Reason{Code: "DiskFull"}
	ReasonDiskReadOnly        = result.Reason{Code: "DiskReadOnly"}
	ReasonNVMeCriticalWarning = result.Reason{Code: "NVMeCriticalWarning"}
	ReasonNoArray             = result.Reason{Code: "NoArray"}
	ReasonNoLocalDisks        = result.Reason{Code: "NoLocalDisks"}
	ReasonNotOnArray          = result.Reason{Code: "NotOnArray"}
	ReasonNotWritten          = result.Reason{Code: "NotWritten"}
	ReasonWriteFailed         = result.Reason{Code: "WriteFailed"}
	ReasonWritesHang          = result.Reason{Code: "WritesHang"}
	ReasonWritesSlow          = result.Reason{Code: "WritesSlow"}
)
