package disk

import "okenode/probes/result"

const (
	replaceDiskRemedy      = "Drain the node and ask Oracle to replace the disk."
	freeSpaceRemedy        = "See `df` and `df -i`, and free some; kubelet evicts pods from a full disk."
	repairFilesystemRemedy = "`dmesg` says why. Drain the node, and repair or remount the filesystem."
)

// The reasons that this package declares. Each check lists those that it gives.
var (
	ReasonArrayBroken = result.Reason{
		Code: "ArrayBroken",
		Meaning: "An md array has lost a disk and has no redundancy to go on without it, so its data cannot be " +
			"read. A RAID0 in this state still looks mounted.",
		Remedy: replaceDiskRemedy,
		Action: result.Service,
	}
	ReasonArrayDegraded = result.Reason{
		Code:    "ArrayDegraded",
		Meaning: "An md array has lost a disk and still works. The loss of another may take its data.",
		Remedy:  replaceDiskRemedy,
		Action:  result.Service,
	}
	ReasonArrayIncomplete = result.Reason{
		Code: "ArrayIncomplete",
		Meaning: "The array cannot start, because some of its disks are missing. That is a wait in the first three " +
			"minutes of a boot, and a fault after them. okenode builds no smaller array.",
		Remedy: replaceDiskRemedy,
		Action: result.Service,
	}
	ReasonDiskFilling = result.Reason{
		Code:    "DiskFilling",
		Meaning: "The root filesystem or the array is at least 90 percent full, by blocks or by inodes.",
		Remedy:  freeSpaceRemedy,
	}
	ReasonDiskFull = result.Reason{
		Code:    "DiskFull",
		Meaning: "The root filesystem or the array is at least 99 percent full, by blocks or by inodes.",
		Remedy:  freeSpaceRemedy,
	}
	ReasonDiskReadOnly = result.Reason{
		Code:    "DiskReadOnly",
		Meaning: "The root filesystem or the array is mounted read-only, which the kernel does after an error.",
		Remedy:  repairFilesystemRemedy,
	}
	ReasonNVMeCriticalWarning = result.Reason{
		Code: "NVMeCriticalWarning",
		Meaning: "A local NVMe disk has a critical warning in its health log. The check fails if the disk is no " +
			"longer reliable or has become read-only. It warns of any other, such as few spare blocks or a bad " +
			"temperature.",
		Remedy: "See `nvme smart-log`, and ask Oracle to replace the disk.",
		Action: result.Service,
	}
	ReasonNoArray = result.Reason{
		Code:    "NoArray",
		Meaning: "No array runs, or okenode has put no directory on one, so the check is skipped.",
		Remedy:  "Nothing needs doing. If the node should have an array, see the storage step in `okenode status`.",
	}
	ReasonNoLocalDisks = result.Reason{
		Code: "NoLocalDisks",
		Meaning: "The machine has no local NVMe disks to use, so the storage step and the disk.nvme check are " +
			"skipped.",
		Remedy: "Nothing needs doing.",
	}
	ReasonNotOnArray = result.Reason{
		Code: "NotOnArray",
		Meaning: "A directory of kubelet or CRI-O that belongs on the array is not mounted from it, so its data " +
			"would go to the boot volume. That is a wait in the first three minutes of a boot. An unmount is " +
			"seen within seconds.",
		Remedy: "`systemctl start kubelet` mounts what is missing. If that fails, see the storage step in `okenode " +
			"status`.",
	}
	ReasonNotWritten = result.Reason{
		Code: "NotWritten",
		Meaning: "Only the daemon makes test writes to the array, and it has made none in the last two minutes for " +
			"`okenode check` to report. The check is skipped.",
		Remedy: "Nothing needs doing. While the daemon runs, `okenode status` has the verdict.",
	}
	ReasonWriteFailed = result.Reason{
		Code:    "WriteFailed",
		Meaning: "A test write to the array has ended with an error.",
		Remedy:  repairFilesystemRemedy,
	}
	ReasonWritesHang = result.Reason{
		Code: "WritesHang",
		Meaning: "A test write to the array has waited 30 seconds while no other write completed, as after " +
			"fsfreeze, or five minutes in any case.",
		Remedy: "If the filesystem is frozen, `fsfreeze --unfreeze` it. Otherwise see `dmesg`; drain and reboot the " +
			"node.",
	}
	ReasonWritesSlow = result.Reason{
		Code:    "WritesSlow",
		Meaning: "A test write has waited 30 seconds on an array that is busy with other writes.",
		Remedy:  "See `iostat -x` and `pidstat -d` for what keeps it busy.",
	}
)
