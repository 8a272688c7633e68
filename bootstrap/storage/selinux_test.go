package storage

import (
	"context"
	"slices"
	"strings"
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/test/fakehost"
)

const subs = "/etc/selinux/targeted/contexts/files/file_contexts.subs"

// enforce turns SELinux on, with stand-ins for its tools. A directory in the map has a wrong label until it is relabelled.
func (m *machine) enforce() map[string]bool {
	wrong := map[string]bool{}
	m.WriteFile("/sys/fs/selinux/enforce", "1")
	m.WriteFile("/etc/selinux/config", "SELINUX=enforcing\nSELINUXTYPE=targeted\n")
	m.WriteProgram("/sbin/semanage", "/sbin/restorecon")
	m.OnChange("semanage fcontext ", func(argv []string) (string, error) {
		m.WriteFile(subs, m.Text(subs)+"\n"+argv[5]+" "+argv[4]+"\n")
		return "", nil
	})
	m.OnChange("restorecon -R /", func(argv []string) (string, error) {
		delete(wrong, argv[2])
		return "", nil
	})
	m.On("restorecon -n -v /", func(argv []string) (string, error) {
		if wrong[argv[3]] {
			return "Would relabel " + argv[3] + " from system_u:object_r:var_lib_t:s0 to system_u:object_r:container_var_lib_t:s0\n", nil
		}
		return "", nil
	})
	return wrong
}

func (m *machine) ranJust(prefix string, want ...string) {
	m.t.Helper()
	got := slices.Compact(m.Called(prefix))
	if !slices.EqualFunc(got, want, func(call, rest string) bool { return call == prefix+rest }) {
		m.t.Errorf("ran %q, want %q", got, want)
	}
}

// runtime is the wrapper around a step that has only CRI-O to start.
func (m *machine) runtime() step.Planner {
	return Labelled{CrioRoot: m.step.CrioRoot, Runtime: step.PlanFunc(func(ctx context.Context, h *host.Host) (step.Plan, error) {
		plan := step.Plan{Finding: result.OK.Say("CRI-O runs")}
		crio, err := h.Unit(ctx, "crio.service")
		if !crio.Live() {
			plan.Unit(step.Restart, "crio.service")
		}
		return plan, err
	})}
}

func TestSELinuxLabelsComeBeforeTheBinds(t *testing.T) {
	m := newMachine(t, 2)
	m.enforce()
	m.step.CrioRoot = "/var/lib/oke-crio"
	m.WriteFile(subs, "/mnt/nvme/pods /var/log/pods\n/mnt/nvme/kubelet /srv\n")
	m.Once("restorecon -n", fakehost.Say("Would relabel /mnt/nvme/containers from unlabeled_t to container_var_lib_t\n"))
	m.expect(m.pass(), "failed LabelFailed", "unlabeled_t")
	m.never("systemctl start var-lib-containers.mount")

	m.expect(m.pass(), "ok")
	m.ranJust("semanage fcontext ", "--add --equal /var/lib/containers /mnt/nvme/containers", "--modify --equal /var/lib/kubelet /mnt/nvme/kubelet",
		"--add --equal /var/lib/containers/storage /mnt/nvme/var-lib-oke-crio", "--add --equal /var/lib/containers/storage /var/lib/oke-crio")
	m.ranJust("restorecon -R /mnt/nvme/", "containers", "kubelet", "pods", "var-lib-oke-crio")

	m.Units["crio.service"] = host.Unit{State: "active"}
	m.Unchanged("the runtime step", func() { m.expect(m.PassOne(m.runtime()), "ok") })
}

func TestAPolicyThatComesAfterTheBindsIsAppliedBeforeCRIOStarts(t *testing.T) {
	m := newMachine(t, 2)
	m.expect(m.pass(), "ok")
	m.enforce()["/var/lib/containers"] = true
	m.PlanOne(m.runtime())
	m.expect(m.PassOne(m.runtime()), "ok")
	m.ranJust("semanage fcontext --add --equal ", "/var/lib/containers /mnt/nvme/containers", "/var/lib/kubelet /mnt/nvme/kubelet", "/var/log/pods /mnt/nvme/pods")
	m.ranJust("restorecon -R ", "/var/lib/containers")
	if last := m.Changing[len(m.Changing)-1]; !strings.HasSuffix(last, "crio.service") {
		t.Errorf("calls: %q", m.Changing)
	}
}

func TestWhatIsInUseIsNotRelabelled(t *testing.T) {
	for name, use := range map[string]func(*machine){
		"a container": func(m *machine) { m.WriteFile("/proc/7/comm", "conmon\n") },
		"a volume":    func(m *machine) { m.mountPart("0:99", "nfs:/home", "/", kubeletDir+"/pods/a/volumes/home") },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, 2)
			m.expect(m.pass(), "ok")
			m.enforce()[kubeletDir] = true
			use(m)
			m.expect(m.PassOne(m.runtime()), "warning LabelWrong", "/var/lib/kubelet is in use")
			m.never("restorecon -R")
		})
	}
}

func TestNothingIsLabelledWithoutAPolicy(t *testing.T) {
	for _, config := range []string{"", "SELINUX=disabled\nSELINUXTYPE=targeted\n"} {
		m := newMachine(t, 2)
		m.WriteFile("/sys/fs/selinux/enforce", "0")
		m.WriteFile("/etc/selinux/config", config)
		m.expect(m.pass(), "ok")
		m.expect(m.PassOne(m.runtime()), "ok")
		m.never("semanage", "restorecon")
	}
}

func TestAMissingSELinuxToolIsFoundBeforeAnyChange(t *testing.T) {
	m := newMachine(t, 2)
	m.enforce()
	m.Remove("/sbin/semanage")
	m.Unchanged("the step", func() { m.expect(m.pass(), "failed ToolMissing", "semanage is not installed") })
}
