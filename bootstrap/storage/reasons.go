package storage

import "okenode/probes/result"

// The reasons that this package declares.
var (
	ReasonArrayStarting = result.Reason{
		Code:    "ArrayStarting",
		Meaning: "The machine booted less than 3 minutes ago, and systemd is still assembling or mounting the array.",
		Remedy:  "Wait. After 3 minutes okenode assembles and mounts the array itself, or says why it cannot.",
	}
	ReasonArraysConflict = result.Reason{
		Code: "ArraysConflict",
		Meaning: "The local disks hold parts of more than one okenode array, as when a disk comes from another " +
			"machine. okenode cannot know which data matters, so it writes to none of them.",
		Remedy: "Have the disk that does not belong replaced. If none of the data is needed, " +
			"give `okenode join` the --wipe flag that `okenode plan` prints.",
	}
	ReasonBootDisk = result.Reason{
		Code: "BootDisk",
		Meaning: "One NVMe disk is the boot disk, and without it okenode cannot confirm that all the local disks " +
			"are there. It never uses the boot disk, and has written to no disk.",
		Remedy: "List the other disks' serials in storage.disks, or give their number as storage.expectedDisks.",
	}
	ReasonDiskHasData = result.Reason{
		Code: "DiskHasData",
		Meaning: "A local disk has a signature, a partition or other data on it. " +
			"okenode formats only disks that it has proven blank, so it has written to no disk.",
		Remedy: "Choose, as a flag of `okenode join`: `--existing-disks adopt` keeps the data and shares the " +
			"filesystem, `--existing-disks leave` uses the boot volume, and the --wipe flag that `okenode plan` " +
			"prints erases the disks for good.",
	}
	ReasonDiskInUse = result.Reason{
		Code: "DiskInUse",
		Meaning: "A local disk is mounted, is swap, is part of an array or a volume group, or is open in a program. " +
			"okenode neither formats nor wipes a disk that is in use, so it has written to no disk.",
		Remedy: "Stop the use that the message names. " + remedyOtherDisks,
	}
	ReasonDiskUnreadable = result.Reason{
		Code: "DiskUnreadable",
		Meaning: "A local disk cannot be opened or read, so okenode cannot prove that it is blank, " +
			"and has written to no disk.",
		Remedy: "Run okenode as root, and look for NVMe errors in the kernel log. " + remedyOtherDisks,
	}
	ReasonDisksAmbiguous = result.Reason{
		Code: "DisksAmbiguous",
		Meaning: "There are more NVMe disks than expected, or their sizes are over 10% apart. " +
			"One may be an attached block volume, so okenode uses none.",
		Remedy: "List the local disks' serials in storage.disks, or detach the volume until the array is built.",
	}
	ReasonDisksLeftAlone = result.Reason{
		Code: "DisksLeftAlone",
		Meaning: "The local disks hold data and storage.existing is leave, " +
			"so kubelet and CRI-O keep their files on the boot volume.",
		Remedy: "Nothing needs doing.",
	}
	ReasonDisksMissing = result.Reason{
		Code: "DisksMissing",
		Meaning: "The machine has fewer local NVMe disks than its shape, the config or its earlier array calls for, " +
			"or only one for RAID10. okenode waits for the first 3 minutes of a boot, and builds no smaller array.",
		Remedy: "Have the disk replaced. To build a smaller array on purpose, set storage.expectedDisks.",
	}
	ReasonFilesystemUnknown = result.Reason{
		Code: "FilesystemUnknown",
		Meaning: "okenode's array runs, but does not hold the XFS filesystem that okenode makes. " +
			"It may hold damaged data, so okenode does not format it.",
		Remedy: "Examine the array with `xfs_repair -n`. " +
			"If none of its data is needed, format it with `mkfs.xfs -f -L okenode`.",
	}
	ReasonHomeExposed = result.Reason{
		Code: "HomeExposed",
		Meaning: "On an adopted filesystem, the directory for the node's files is not root's alone, " +
			"so a user could reach kubelet's credential and the pods' secrets.",
		Remedy: "Find out who made the directory. Move it away, or make root its owner and remove everyone else's " +
			"permissions; then `systemctl restart okenode`.",
	}
	ReasonLabelFailed = result.Reason{
		Code: "LabelFailed",
		Meaning: "A directory on the array cannot be given its SELinux label, " +
			"so containers would be denied access to their files.",
		Remedy: "Install policycoreutils-python-utils and container-selinux. " +
			"okenode keeps trying, and never changes SELinux's mode.",
	}
	ReasonLabelWrong = result.Reason{
		Code: "LabelWrong",
		Meaning: "A directory on the array has the wrong SELinux label. " +
			"Containers or pods' volumes are using it, so okenode does not relabel it.",
		Remedy: "If containers are denied their files: drain the node, `touch /.autorelabel` and reboot.",
	}
	ReasonLevelDiffers = result.Reason{
		Code: "LevelDiffers",
		Meaning: "The array's RAID level is not the one in storage.level. " +
			"okenode goes on using the array, as changing the level would erase it.",
		Remedy: "Set storage.level to the array's level. The setting applies only when a new array is built.",
	}
	ReasonMountBusy = result.Reason{
		Code:    "MountBusy",
		Meaning: "`okenode leave` cannot unmount one of the node's directories, usually because a program is using it.",
		Remedy:  "Stop what is using the mount, and run `okenode leave` again. Nothing was deleted.",
	}
	ReasonMountPointTaken = result.Reason{
		Code: "MountPointTaken",
		Meaning: "The array's mount point, or a directory that is to move to the array, is a symbolic link, " +
			"is mounted from something else, or has another mount inside it. okenode mounts nothing over it.",
		Remedy: "Make it a plain directory with nothing mounted on or in it, or set steps.storage to off.",
	}
	ReasonNotAdoptable = result.Reason{
		Code: "NotAdoptable",
		Meaning: "okenode is to adopt a filesystem on the local disks, and finds no single XFS or ext4 filesystem " +
			"with a mount point of its own.",
		Remedy: "Name its disks in storage.disks, or its path in storage.mountPoint; or set storage.existing to leave.",
	}
	ReasonStaleFstabEntry = result.Reason{
		Code: "StaleFstabEntry",
		Meaning: "/etc/fstab requires a device that is gone, or mounts one of the directories that okenode is to " +
			"mount. The next boot would stop there, before SSH starts, so okenode builds no array yet.",
		Remedy: "Comment that line out, or add nofail to its options.",
	}
	ReasonToolMissing = result.Reason{
		Code: "ToolMissing",
		Meaning: "A program that the storage step needs is not installed: mdadm, mkfs.xfs, " +
			"or under SELinux semanage or restorecon.",
		Remedy: "Install mdadm and xfsprogs, and under SELinux policycoreutils-python-utils.",
	}
	ReasonWipeNotCovered = result.Reason{
		Code: "WipeNotCovered",
		Meaning: "storage.wipe gives consent for some of the disks that hold data, but not for all of them as they " +
			"are now. okenode wipes all of them or none.",
		Remedy: "Use the whole --wipe flag that `okenode plan` prints. To keep a disk, leave it out of storage.disks.",
	}
)

const remedyOtherDisks = "To use only other disks, list their serials in storage.disks; " +
	"to use none, set steps.storage to off."

// Reasons are all that this package declares.
var Reasons = []result.Reason{
	ReasonArrayStarting, ReasonArraysConflict, ReasonBootDisk, ReasonDiskHasData, ReasonDiskInUse,
	ReasonDiskUnreadable, ReasonDisksAmbiguous, ReasonDisksLeftAlone, ReasonDisksMissing, ReasonFilesystemUnknown,
	ReasonHomeExposed, ReasonLabelFailed, ReasonLabelWrong, ReasonLevelDiffers, ReasonMountBusy,
	ReasonMountPointTaken, ReasonNotAdoptable, ReasonStaleFstabEntry, ReasonToolMissing, ReasonWipeNotCovered,
}
