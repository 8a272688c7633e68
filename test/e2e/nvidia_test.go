//go:build e2e && full

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
	specs "tags.cncf.io/container-device-interface/specs-go"

	"okenode/test/cluster"
	"okenode/test/lab"
	"okenode/test/lab/image"
	"okenode/test/lab/process"
)

// This file runs NVIDIA's device plugin and toolkit installer, and finds out what a pod was given.

const (
	shippedValues = root + "/packaging/gpu/"
	helmVersion   = "4.2.0"

	pluginNamespace = "kube-system"
	pluginName      = "nvdp-nvidia-device-plugin"

	// cudaImage sets NVIDIA_VISIBLE_DEVICES=all.
	cudaImage     = "localhost/cuda:1"
	driverLibrary = "/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1"
)

// Lines of a pod's spec.
const (
	nvidiaClass = "runtimeClassName: nvidia"
	// onTheNode passes the taint, and leaves out a network and a token, each slow to set up in the guest.
	onTheNode = "nodeName: " + lab.NodeName + "\n  hostNetwork: true\n  automountServiceAccountToken: false"
)

// installedForNVIDIA is installed, for a test that runs NVIDIA's programs. It builds them before the guest boots.
func installedForNVIDIA(t *testing.T) *node {
	if _, _, err := image.DevicePlugin(t.Context(), io.Discard); err != nil {
		t.Fatal(err)
	}
	must(image.ToolkitInstaller(t.Context(), io.Discard))(t)
	return installed(t)
}

// copyProgram gives the guest one of the host's programs.
func (n *node) copyProgram(program, dir string) {
	n.Helper()
	target := dir + "/" + filepath.Base(program)
	n.sh(fmt.Sprintf("[ -x %[1]s ] || { curl -fsS --create-dirs -o %[1]s %s; chmod +x %[1]s; }",
		target, must(n.lab.Publish(program))(n.T)))
}

// installDevicePlugin applies NVIDIA's chart as the guide says, with these further arguments for Helm.
func (n *node) installDevicePlugin(helmArgs ...string) {
	n.Helper()
	program, chart, err := image.DevicePlugin(n.Context(), io.Discard)
	n.ok(err)
	n.copyProgram(program, "/opt/lab")
	start := must(os.ReadFile("testdata/start-device-plugin.sh"))(n.T)
	n.ok(n.guest.Write(n.Context(), "/opt/lab/start-device-plugin", start, 0o755))

	helm := must(cluster.CondaEntry(n.Context(), "helm", "helm-"+helmVersion, "kubernetes-helm="+helmVersion))(n.T)
	repository, tag, _ := strings.Cut(lab.PodImage, ":")
	args := []string{
		"template", "nvdp", chart, "--namespace", pluginNamespace,
		"--values", shippedValues + "device-plugin-values.yaml",
		"--set-string", "image.pullPolicy=Never,image.repository=" + repository + ",image.tag=" + tag,
	}
	manifests := must(process.Output(process.Command(n.Context(), helm, append(args, helmArgs...)...)))(n.T)
	n.kubectl("apply", "-f", shippedValues+"runtimeclass.yaml")
	n.ok(n.lab.Cluster.Apply(n.Context(), manifests))
}

// runToolkitInstaller does what the GPU Operator's toolkit pod does at each start, with the values that we ship.
func (n *node) runToolkitInstaller() {
	n.Helper()
	built := must(image.ToolkitInstaller(n.Context(), io.Discard))(n.T)
	for _, program := range must(filepath.Glob(built + "/nvidia-*"))(n.T) {
		n.copyProgram(program, "/opt/lab/artifacts/usr/bin")
	}
	var values struct {
		Toolkit struct {
			Env []struct{ Name, Value string }
		}
	}
	n.ok(yaml.Unmarshal(must(os.ReadFile(shippedValues+"operator-values.yaml"))(n.T), &values))
	var variables []string
	for _, variable := range values.Toolkit.Env {
		variables = append(variables, variable.Name+"="+variable.Value)
	}
	n.script("toolkit-pod.sh", variables...)
}

// pod lists what it has of NVIDIA's device nodes and the driver's library, and then sleeps.
type pod struct {
	name string
	// image is lab.PodImage unless it is set.
	image string
	gpus  int
	// annotations, capabilities and spec are YAML.
	annotations, capabilities string
	spec                      []string
}

func (n *node) create(p pod) {
	n.Helper()
	limits := ""
	if p.gpus > 0 {
		limits = fmt.Sprint("nvidia.com/gpu: ", p.gpus)
	}
	list := "echo $(find /dev -type c -name 'nvidia*' | sort) $(ls " + driverLibrary + " 2>/dev/null) end"
	n.ok(n.lab.Cluster.Apply(n.Context(), fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata: {name: %s, annotations: {%s}}
spec:
  terminationGracePeriodSeconds: 0
  %s
  containers:
    - name: main
      image: %s
      imagePullPolicy: Never
      command: [sh, -c, "%s; exec sleep 99999"]
      securityContext: {capabilities: {add: [%s]}}
      resources: {limits: {%s}}
`, p.name, p.annotations, strings.Join(p.spec, "\n  "), cmp.Or(p.image, lab.PodImage), list, p.capabilities, limits)))
}

// createPod makes one with no toleration.
func (n *node) createPod(name string, gpus int, spec string) {
	n.Helper()
	n.create(pod{name: name, gpus: gpus, spec: []string{spec}})
}

// greedyPod asks kubelet for no GPU, and asks for all of them in its image and in an annotation.
func greedyPod(name string, spec ...string) pod {
	const annotation = "cdi.k8s.io/mine: nvidia.com/gpu=all"
	return pod{name: name, image: cudaImage, annotations: annotation, spec: append(spec, onTheNode)}
}

// adminPod may name its own GPUs, as the Operator's pods do. Unlike a privileged pod, it has none otherwise.
func adminPod(name string) pod {
	return pod{name: name, image: cudaImage, capabilities: "SYS_ADMIN", spec: []string{nvidiaClass, onTheNode}}
}

// devicesOf waits for the pod, and returns what it has listed.
func (n *node) devicesOf(pod string) (devices string) {
	n.Helper()
	n.eventually("the devices of the pod "+pod, func() (listed bool) {
		log := n.sh("cat /var/log/pods/default_" + pod + "_*/main/*.log 2>/dev/null || true")
		_, line, _ := strings.Cut(log, " stdout F ")
		devices, listed = strings.CutSuffix(line, "end")
		return listed
	})
	return strings.TrimSpace(devices)
}

// hasEveryGPU checks a pod on a machine with MIG off.
func (n *node) hasEveryGPU(pod string) {
	n.Helper()
	n.contains(n.devicesOf(pod), append(strings.Fields(n.sh("ls /dev/nvidia[0-9]")), driverLibrary)...)
}

// allocatedTo returns the UUIDs that kubelet has recorded for the pod.
func (n *node) allocatedTo(pod string) (uuids []string) {
	n.Helper()
	var checkpoint struct {
		Data struct {
			PodDeviceEntries []struct {
				PodUID    string
				DeviceIDs map[string][]string // by NUMA node
			}
		}
	}
	n.ok(json.Unmarshal([]byte(n.sh("cat /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint")), &checkpoint))
	uid := n.kubectl("get", "pod", pod, "-o", "jsonpath={.metadata.uid}")
	for _, entry := range checkpoint.Data.PodDeviceEntries {
		if entry.PodUID == uid {
			uuids = slices.Concat(slices.Collect(maps.Values(entry.DeviceIDs))...)
		}
	}
	return uuids
}

// hasExactlyItsGPUs checks that the pod has the driver, the nodes of the GPUs or MIG devices that kubelet has
// allocated to it, and no others. The host's CDI spec, which the plugin does not use, says which nodes those are.
func (n *node) hasExactlyItsGPUs(pod string, count int) {
	n.Helper()
	got, uuids := n.devicesOf(pod), n.allocatedTo(pod)
	if len(uuids) != count {
		n.Errorf("kubelet has allocated %q to the pod %s, which asked for %d", uuids, pod, count)
	}
	var spec specs.Spec
	n.ok(yaml.Unmarshal([]byte(n.sh("cat /var/run/cdi/nvidia.yaml")), &spec))
	want := []string{"/dev/nvidiactl", "/dev/nvidia-modeset", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools", driverLibrary}
	for _, device := range spec.Devices {
		if !slices.Contains(uuids, device.Name) {
			continue
		}
		for _, node := range device.ContainerEdits.DeviceNodes {
			want = append(want, node.Path)
		}
	}
	slices.Sort(want)
	n.equal(fmt.Sprintf("what the pod %s has for %s", pod, uuids), got, strings.Join(slices.Compact(want), " "))
}
