package storage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/google/uuid"

	"okenode/bootstrap/step"
	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	formatTimeout = 30 * time.Minute
	// xfsInProgress is the offset in the superblock of the flag that mkfs.xfs clears last.
	xfsInProgress = 126
)

// filesystemUUID is derived from the array's, so that a resumed plan writes the same units.
func filesystemUUID(arrayUUID string) string {
	return uuid.NewSHA1(uuid.NameSpaceOID, []byte(arrayUUID)).String()
}

func planFormat(plan *step.Plan, record disk.Record) {
	plan.Add(result.Destructive, "format the new array with XFS", func(ctx context.Context, m *step.Machine) error {
		return format(ctx, m, record)
	})
}

// format checks once more, under the lock, that the array may be formatted. It stores the record when it is done.
func format(ctx context.Context, m *step.Machine, record disk.Record) error {
	device, err := runningDevice(ctx, m, record.UUID)
	if err != nil {
		return err
	}
	unlock, err := lockDevices(ctx, m, "/dev/"+device)
	if err != nil {
		return err
	}
	defer unlock()
	stored, err := disk.RecordFile.Load(m.Host)
	if err != nil {
		return err
	}
	content, err := probeArray(ctx, m.Host, device)
	if err != nil {
		return err
	}
	if !content.mayFormat(stored, record.UUID) {
		return fmt.Errorf("/dev/%s is no longer blank", device)
	}
	// -K skips the discard, which new disks do not need and which takes minutes on large ones.
	argv := []string{"mkfs.xfs", "-K", "-L", label, "-m", "uuid=" + filesystemUUID(record.UUID), "/dev/" + device}
	if content.mkfsInterrupted {
		argv = slices.Insert(argv, 1, "-f")
	}
	if err := runJobWithin(ctx, m, formatTimeout, argv); err != nil {
		return err
	}
	return disk.RecordFile.Save(m, record)
}

// runningDevice finds the array by its members, as its name may be anything.
func runningDevice(ctx context.Context, m *step.Machine, arrayUUID string) (string, error) {
	found, err := surveySignatures(ctx, m.Host)
	if err != nil {
		return "", err
	}
	for _, d := range found.disks {
		if found.ownArrayUUID(d) == arrayUUID && len(d.Holders) == 1 {
			return d.Holders[0], nil
		}
	}
	return "", errors.New("the array is not running")
}

// arrayContent is what a running array holds.
type arrayContent struct {
	signatures      []disk.Signature
	mkfsInterrupted bool
	// unused is set if it holds no finished filesystem, can be read, and is claimed by nothing.
	unused bool
}

var unfinishedXFSQuery = host.Query[bool]{ID: "disk.unfinished-xfs", NeedsMachine: true}

func probeArray(ctx context.Context, h *host.Host, device string) (arrayContent, error) {
	signatures, err := disk.Signatures(ctx, h, device)
	content := arrayContent{signatures: signatures[device]}
	if err != nil || h.FilesOnly() {
		return content, err
	}
	content.mkfsInterrupted, err = unfinishedXFSQuery.Get(h, device, func(h *host.Host) (bool, error) {
		return readMkfsInProgress(h, device)
	})
	if err != nil {
		return content, err
	}
	if content.mkfsInterrupted || len(content.signatures) == 0 {
		content.unused = disk.ProveIdle(h, device) == nil
	}
	return content, nil
}

func readMkfsInProgress(h *host.Host, device string) (bool, error) {
	f, err := os.Open(h.Path("/dev/" + device))
	if err != nil {
		return false, err
	}
	defer f.Close()
	superblock := make([]byte, xfsInProgress+1)
	if _, err := f.ReadAt(superblock, 0); err != nil {
		return false, fmt.Errorf("cannot read the array: %w", err)
	}
	return string(superblock[:4]) == "XFSB" && superblock[xfsInProgress] != 0, nil
}

// mayFormat needs our own record that the array was made from blank disks and never finished.
// A missing signature alone may be a damaged superblock in front of someone's data.
func (c arrayContent) mayFormat(record disk.Record, arrayUUID string) bool {
	return isUnfinished(record, arrayUUID) && c.unused
}

// isOwnFilesystem reports whether it is okenode's finished XFS, and nothing else.
func (c arrayContent) isOwnFilesystem() bool {
	if len(c.signatures) != 1 || c.mkfsInterrupted {
		return false
	}
	return c.signatures[0].Type == "xfs" && c.signatures[0].Label == label
}

// hasSignatureOtherThan reports whether anything on it has another UUID.
func (c arrayContent) hasSignatureOtherThan(fsUUID string) bool {
	return slices.ContainsFunc(c.signatures, func(sig disk.Signature) bool { return sig.UUID != fsUUID })
}
