package disk

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"okenode/probes/internal/probetest"
	"okenode/probes/result"
)

type files = probetest.Files

const mountTable = "/proc/self/mountinfo"

// mounts takes rows of device number, root, mount point and source.
func mounts(rows ...string) files {
	var table string
	for _, row := range rows {
		f := strings.Fields(row)
		table += "1 0 " + strings.Join(f[:3], " ") + " rw - xfs " + f[3] + " rw\n"
	}
	return files{mountTable: table}
}

func nvme(name, serial, number string) files {
	dir := "/sys/block/" + name
	return files{dir + "/dev": number + "\n", dir + "/size": "2048\n", dir + "/device/serial": serial + "   \n", dir + "/device/transport": "pcie\n"}
}

func TestListTracesEveryUseOfADisk(t *testing.T) {
	const dir = "/sys/block/nvme0n1"
	part, parts := files{dir + "/nvme0n1p1/dev": "259:1"}, []string{"nvme0n1p1"}
	md := files{dir + "/holders/md0": "-> ../../md0", "/sys/block/md0/dev": "9:0"}
	lvm := files{dir + "/nvme0n1p1/holders/dm-0": "-> ../../../dm-0", "/sys/block/dm-0/dev": "253:0", "/sys/block/dm-0/dm/name": "vg-a"}
	for name, c := range map[string]struct {
		tree files
		want Disk
	}{
		"idle":           {mounts("8:1 / / /dev/sda1"), Disk{}},
		"root by number": {part.With(mounts("259:1 / / /dev/root")), Disk{Boot: true, Partitions: parts, Uses: []string{"nvme0n1p1 is mounted at /"}}},
		"root on LVM":    {part.With(lvm, mounts("253:0 / / /dev/mapper/vg-a")), Disk{Boot: true, Partitions: parts, Uses: []string{"dm-0 is mounted at /"}}},
		"btrfs by name":  {mounts("0:33 /@data /data /dev/nvme0n1"), Disk{Uses: []string{"nvme0n1 is mounted at /data"}}},
		"array and bind": {md.With(mounts("9:0 / /mnt /dev/md0", "9:0 /k /var/k /dev/md0")), Disk{Holders: []string{"md0"}, Uses: []string{"md0 is mounted at /mnt"}}},
		"swap on LVM":    {part.With(lvm, mounts(), files{"/proc/swaps": "Filename Type\n/dev/dm-0 partition\n"}), Disk{Partitions: parts, Uses: []string{"dm-0 is swap"}}},
	} {
		c.want.Name, c.want.Serial = "nvme0n1", "S1"
		got, err := List(probetest.Host(t, nvme("nvme0n1", "S1", "259:0").With(c.tree)))
		for i := range got {
			got[i].Stack = nil // the storage step's layouts test it
		}
		if err != nil || !reflect.DeepEqual(got, []Disk{c.want}) {
			t.Errorf("%s: got %#v, %v", name, got, err)
		}
	}
}

func TestListHasOnlyLocalDisksInTheOrderOfTheirSerials(t *testing.T) {
	got, err := List(probetest.Host(t, mounts().With(
		nvme("nvme0n1", "B", "259:0"), nvme("nvme1n1", "A", "259:1"), nvme("nvme1c1n1", "A", "259:2"), nvme("sda", "C", "8:0"),
		nvme("nvme2n1", "TCP", "259:3"), files{"/sys/block/nvme2n1/device/transport": "tcp\n"},
		nvme("nvme3n1", "MULTIPATH", "259:4"), files{"/sys/block/nvme3n1/device/transport": "", "/sys/block/nvme3n1/device/nvme3/transport": "tcp\n"},
		nvme("nvme4n1", "EMPTY", "259:5"), files{"/sys/block/nvme4n1/size": "0\n"})))
	if err != nil || fmt.Sprint(got) != "[A (nvme1n1) B (nvme0n1)]" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAFailedProbeIsNeverAnIdleOrBlankDisk(t *testing.T) {
	_, err := List(probetest.Host(t, nil))
	probetest.WantError(t, err, "/sys/block is missing")
	h := probetest.Host(t, nvme("nvme0n1", "A", "259:0").With(files{"/dev/short": "x", "/dev/whole": strings.Repeat("\x00", 2<<20)}))
	_, err = List(h)
	probetest.WantError(t, err, "cannot tell which disks are mounted")
	_, err = Signatures(t.Context(), h, "nvme0n1")
	probetest.WantError(t, err, "cannot probe the disks")
	probetest.WantError(t, ProveIdle(h, "short"), "cannot be read")
	probetest.Must(t, ProveIdle(h, "whole"))
}

func TestSignaturesComeFromWipefsOrACapturedUdevDatabase(t *testing.T) {
	want := map[string][]Signature{"nvme0n1": {{Device: "nvme0n1", Type: "xfs", UUID: "u"}}}
	live := probetest.Host(t, nil)
	live.System = probetest.Output{
		"wipefs --no-act --json --output DEVICE,TYPE,UUID,LABEL /dev/nvme0n1 /dev/nvme1n1": `{"signatures": [{"device": "nvme0n1", "type": "xfs", "uuid": "u", "label": null}]}`,
	}
	if got, err := Signatures(t.Context(), live, "nvme0n1", "nvme1n1"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("live: got %v, %v", got, err)
	}
	captured := probetest.Captured(t, nvme("nvme0n1", "A", "259:0").With(files{"/run/udev/data/b259:0": "E:ID_FS_TYPE=xfs\nE:ID_FS_UUID=u\n"}))
	if got, err := Signatures(t.Context(), captured, "nvme0n1", "nvme1n1"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("captured: got %v, %v", got, err)
	}
}

func TestTheDirectoriesMustSitOnTheArray(t *testing.T) {
	record := files{RecordFile.Path: `{"version": 1, "mountPoint": "/mnt/nvme", "binds": ["/a", "/b"]}`}
	const array, a, b = "9:0 / /mnt/nvme /dev/md0", "9:0 /a /a /dev/md0", "9:0 /b /b /dev/md0"
	for name, c := range map[string]struct {
		tree files
		want result.Finding
	}{
		"all bound":     {record.With(mounts(array, a, b)), result.OK.Say("/a, /b are on the array")},
		"one unbound":   {record.With(mounts(array, a)), result.Failed.Because(result.Reason{Code: "NotOnArray"}, "/b is not mounted from the array at /mnt/nvme")},
		"one covered":   {record.With(mounts(array, a, b, "8:1 /x /b /dev/sda1")), result.Failed.Because(result.Reason{Code: "NotOnArray"}, "/b is not mounted from the array at /mnt/nvme")},
		"array gone":    {record.With(mounts()), result.Failed.Because(result.Reason{Code: "NotOnArray"}, "/a, /b")},
		"early in boot": {record.With(mounts(), files{"/proc/uptime": "20 0"}), result.Waiting.Because(result.Reason{Code: "NotOnArray"}, "/a, /b")},
		"no array":      {nil, result.Skipped.Because(result.Reason{Code: "NoArray"}, "no directory")},
	} {
		t.Run(name, func(t *testing.T) { probetest.Want(t, Mounts(look(t, c.tree)), c.want) })
	}
}
