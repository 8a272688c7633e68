// Package storage puts kubelet's and CRI-O's directories on an array of the local NVMe disks.
package storage

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"okenode/bootstrap/oke"
	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

// label is the name in the md superblocks and the XFS label. Together they make an array ours,
// whatever its device is called and whatever the boot volume remembers.
const label = "okenode"

// Settings is the storage part of the config.
type Settings struct {
	Level      string `yaml:"level,omitempty" default:"raid0" oneof:"raid0 raid10"`
	MountPoint string `yaml:"mountPoint,omitempty" default:"/mnt/nvme"`
	// ExpectedDisks overrides the shape's count.
	ExpectedDisks *int `yaml:"expectedDisks,omitempty"`
	// Disks limits the array to these serials, and leaves the other disks alone.
	Disks []string `yaml:"disks,omitempty"`
	// Existing is what becomes of disks that hold data, unless Wipe has consent for them.
	Existing string   `yaml:"existing,omitempty" default:"refuse" oneof:"refuse adopt leave"`
	Wipe     []string `yaml:"wipe,omitempty"`
}

func (s Settings) includes(d disk.Disk) bool {
	return len(s.Disks) == 0 || slices.Contains(s.Disks, d.Serial)
}

var plainPath = regexp.MustCompile(`^(/[A-Za-z0-9_][A-Za-z0-9_.+-]*)+$`)

// ParseDir checks a directory that is to be mounted on.
func ParseDir(text string) (string, error) {
	dir := strings.TrimRight(text, "/")
	if !plainPath.MatchString(dir) {
		return "", fmt.Errorf("%.80q is not an absolute path of letters, digits and _.+-; write one such as /mnt/nvme", text)
	}
	for _, system := range []string{"/bin", "/boot", "/dev", "/etc", "/lib", "/proc", "/run", "/sbin", "/sys", "/usr", host.StateDir, "/var/cache", "/var/lib/dpkg"} {
		if host.Under(dir, system) || host.Under(system, dir) || slices.Contains([]string{"/home", "/root", "/tmp", "/opt", "/var/log"}, dir) {
			return "", fmt.Errorf("a mount at %s would hide what the system keeps there; choose a directory of its own, such as /mnt/nvme", dir)
		}
	}
	return dir, nil
}

// Step is the storage step.
type Step struct {
	Settings Settings
	Shape    instance.Shape
	// CrioRoot is CRI-O's --root, if it has one.
	CrioRoot string
	Cluster  cluster.Settings
	Instance instance.Instance
	Kubelet  cluster.Kubelet
	// NodeName is set if the Node is not named by its address.
	NodeName string
}

// array is what the node's directories go on: as found, or as the plan will make it. An adopted
// one may also be a partition or a logical volume.
type array struct {
	record  disk.Record
	isArray bool
	// device and its number are "" until it runs.
	device, number string
	// filesystem is the UUID, and kind the type.
	filesystem, kind string
	options          []string
	// point is where it is mounted, and home the directory on it that holds the node's.
	point, home string
}

// own is an array of okenode's making.
func (s Step) own() *array {
	return &array{isArray: true, kind: "xfs", point: s.Settings.MountPoint, home: s.Settings.MountPoint}
}

// survey is what the disks are now.
type survey struct {
	disks      []disk.Disk
	signatures map[string][]disk.Signature
	// samples are those of the disks without a signature, by name.
	samples map[string]sample
	record  disk.Record
}

// Plan reads the disks on every pass; nothing that is stored says that they are done.
func (s Step) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	var plan step.Plan
	err := s.plan(ctx, h, &plan)
	if finding := result.In(err); finding.State != "" {
		plan.Finding, err = finding, nil
	}
	// A node that came to work without an array is not stuck for the lack of one.
	refusals := []string{"DiskHasData", "DiskInUse", "DisksAmbiguous", "MountPointTaken", "NotAdoptable"}
	if slices.Contains(refusals, plan.Reason) && oke.TakenOver(s.Kubelet) {
		plan.Finding = result.Warning.Because(step.ReasonTakenOver, "this node's directories stay where they are: %s", plan.Message).
			Fix("To move them, drain the node, `okenode leave` and `okenode join`. To do without, set steps.storage to off.")
		plan.Changes = nil
	}
	return plan, err
}

func (s Step) plan(ctx context.Context, h *host.Host, plan *step.Plan) error {
	found, err := s.survey(ctx, h)
	if err != nil {
		return err
	}
	if wiping, err := s.planWipe(ctx, h, plan, found); wiping || err != nil {
		return err
	}
	members, err := found.members()
	if err != nil {
		return err
	}
	var a *array
	if len(members) > 0 {
		a, err = s.planExisting(ctx, h, plan, found, members)
	} else {
		a, err = s.planForeign(ctx, h, plan, found)
	}
	if a == nil || err != nil {
		return err
	}
	if a.isArray && a.record.UUID != "" {
		if err := planMdadmConf(h, plan, a); err != nil {
			return err
		}
	}
	if err := s.planMounts(ctx, h, plan, a, found.record); err != nil {
		return err
	}
	record := a.record
	record.MountPoint, record.Binds = a.point, a.dirs(s.CrioRoot)[1:]
	if fmt.Sprint(record) != fmt.Sprint(found.record) {
		plan.Add(result.Safe, "record the array's disks and directories", step.Storing(disk.RecordFile, record))
	}
	if plan.State == result.OK && record.Replaces != "" {
		plan.Message += "; it replaces an array whose disks came back blank, and whose data was lost"
	}
	return nil
}

func (s Step) survey(ctx context.Context, h *host.Host) (survey, error) {
	found, err := surveySignatures(ctx, h)
	if err == nil {
		found.samples = s.sampleDisks(h, found)
	}
	return found, err
}

func surveySignatures(ctx context.Context, h *host.Host) (survey, error) {
	var found survey
	var err error
	if found.record, err = disk.RecordFile.Load(h); err != nil {
		return found, err
	}
	if found.disks, err = disk.List(h); err != nil || len(found.disks) == 0 {
		return found, err
	}
	var names []string
	for _, d := range found.disks {
		names = append(append(names, d.Name), d.Partitions...)
	}
	found.signatures, err = disk.Signatures(ctx, h, names...)
	return found, err
}

// arrayUUID returns the UUID of our array if the disk is a member of one.
func (f survey) arrayUUID(d disk.Disk) string {
	for _, sig := range f.signatures[d.Name] {
		// md puts the creating host's name and a colon first.
		if isMember(sig) && sig.Label[strings.LastIndexByte(sig.Label, ':')+1:] == label {
			return sig.UUID
		}
	}
	return ""
}

func (f survey) members() ([]disk.Disk, error) {
	members := slices.DeleteFunc(slices.Clone(f.disks), func(d disk.Disk) bool { return f.arrayUUID(d) == "" })
	if !slices.ContainsFunc(members, func(d disk.Disk) bool { return f.arrayUUID(d) != f.arrayUUID(members[0]) }) {
		return members, nil
	}
	var each []string
	for _, d := range members {
		each = append(each, fmt.Sprintf("%s belongs to %s", d, f.arrayUUID(d)))
	}
	return nil, result.Blocked.Because(ReasonArraysConflict, "the disks hold parts of different okenode arrays: %s", strings.Join(each, "; ")).
		On(serials(members)...).Fix("If none of it is needed, as a flag of `okenode join`, %s.", f.wipeHint(members)).Err()
}

// runJob runs a program that changes disks as a job, so that a stop of the daemon does not cut it short.
func runJob(ctx context.Context, m *step.Machine, argv ...string) error {
	_, err := m.RunJob(ctx, step.Job{Step: "storage", Argv: argv, Timeout: diskJobTimeout})
	return err
}

// late is waiting while disks may still be appearing after a boot, and blocked after that.
func late(h *host.Host) result.State {
	if h.Uptime() < disk.BootWindow {
		return result.Waiting
	}
	return result.Blocked
}

func (s Step) describe(level string, members []disk.Disk) string {
	return fmt.Sprintf("%s over %d disks (%s), XFS at %s", cmp.Or(strings.ToUpper(level), "an array"), len(members), strings.Join(serials(members), " "), s.Settings.MountPoint)
}

func serials(disks []disk.Disk) []string {
	var out []string
	for _, d := range disks {
		out = append(out, d.Serial)
	}
	return out
}

func sameDisk(a, b disk.Disk) bool { return a.Name == b.Name && a.Serial == b.Serial }

func devicePaths(names []string) []string {
	var out []string
	for _, name := range names {
		out = append(out, "/dev/"+name)
	}
	return out
}

func nodes(disks []disk.Disk) []string {
	var out []string
	for _, d := range disks {
		out = append(out, d.Path())
	}
	return out
}

func missing(wanted []string, disks []disk.Disk) []string {
	return slices.DeleteFunc(slices.Clone(wanted), func(serial string) bool { return slices.Contains(serials(disks), serial) })
}
