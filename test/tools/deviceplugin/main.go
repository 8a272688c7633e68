// A stand-in for NVIDIA's device plugin. The package test/standin/deviceplugin describes it.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

const (
	resource = "nvidia.com/gpu"
	endpoint = "nvidia-gpu.sock"
	specPath = "/var/run/cdi/nvidia.yaml"
	interval = time.Second
)

var root = os.Getenv("NVML_STANDIN_ROOT")

func main() {
	log.SetPrefix("device plugin stand-in: ")
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, unix.SIGTERM, unix.SIGINT)
	go run()
	<-stop
}

func run() {
	// No driver is behind the node, so any other way to open it fails.
	if _, err := unix.Open(root+"/dev/nvidiactl", unix.O_PATH, 0); err != nil {
		log.Fatalf("/dev/nvidiactl: %v", err)
	}
	p := &plugin{uuids: enumerate()}
	log.Printf("found %d devices", len(p.uuids))
	for ; ; time.Sleep(interval) {
		log.Print(p.serve())
	}
}

// enumerate waits for the CDI spec, and returns the devices that it names by UUID.
func enumerate() (uuids []string) {
	for ; ; time.Sleep(interval) {
		spec, err := os.ReadFile(root + specPath)
		if err != nil {
			log.Print(err)
			continue
		}
		for _, match := range regexp.MustCompile(`name: "?((?:GPU|MIG)-[\w-]+)`).FindAllSubmatch(spec, -1) {
			uuids = append(uuids, string(match[1]))
		}
		return uuids
	}
}

type plugin struct {
	api.UnimplementedDevicePluginServer
	uuids []string
}

// serve registers, and answers kubelet until it restarts, which removes every plugin's socket.
func (p *plugin) serve() error {
	socket := root + api.DevicePluginPath + endpoint
	_ = os.Remove(socket) // Listen reports one that stays.
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	api.RegisterDevicePluginServer(server, p)
	go func() { _ = server.Serve(listener) }() // it ends with Stop
	defer server.Stop()
	if err := register(); err != nil {
		return err
	}
	log.Print("registered")
	for ; ; time.Sleep(interval) {
		if _, err := os.Stat(socket); err != nil {
			return err
		}
	}
}

func register() error {
	conn, err := grpc.NewClient("unix://"+root+api.KubeletSocket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	_, err = api.NewRegistrationClient(conn).Register(ctx, &api.RegisterRequest{Version: api.Version, Endpoint: endpoint, ResourceName: resource})
	return err
}

func (*plugin) GetDevicePluginOptions(context.Context, *api.Empty) (*api.DevicePluginOptions, error) {
	return &api.DevicePluginOptions{}, nil
}

func (p *plugin) ListAndWatch(_ *api.Empty, stream api.DevicePlugin_ListAndWatchServer) error {
	var list api.ListAndWatchResponse
	for _, uuid := range p.uuids {
		list.Devices = append(list.Devices, &api.Device{ID: uuid, Health: api.Healthy})
	}
	if err := stream.Send(&list); err != nil {
		return err
	}
	<-stream.Context().Done()
	return nil
}

func (p *plugin) Allocate(_ context.Context, request *api.AllocateRequest) (*api.AllocateResponse, error) {
	var response api.AllocateResponse
	for _, container := range request.ContainerRequests {
		var granted api.ContainerAllocateResponse
		for _, uuid := range container.DevicesIDs {
			if !slices.Contains(p.uuids, uuid) {
				return nil, fmt.Errorf("invalid allocation request for %q: unknown device: %s", resource, uuid)
			}
			granted.CDIDevices = append(granted.CDIDevices, &api.CDIDevice{Name: resource + "=" + uuid})
		}
		response.ContainerResponses = append(response.ContainerResponses, &granted)
	}
	return &response, nil
}
