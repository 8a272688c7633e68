package main

import (
	"bytes"
	"embed"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"text/template"
)

//go:embed templates
var templates embed.FS

// written lists each file by its path. Its template has the same base name.
var written = []string{
	"/etc/kubernetes/bootstrap-kubelet.conf",
	"/etc/kubernetes/kubelet-config.json",
	"/etc/proxymux/config.yaml",
	"/etc/systemd/system/crio.service.d/00-extra-args.conf",
	"/etc/systemd/system/kubelet.service.d/00-default.conf",
}

// unitEscaper makes text safe inside the double quotes of an Environment= line.
var unitEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%", "\n", `\n`)

// writeFiles keeps nothing of an earlier run, so a rerun without flags loses their settings.
func writeFiles(opts options, self instance, token string) error {
	all, err := template.New("").Funcs(template.FuncMap{"escape": unitEscaper.Replace}).ParseFS(templates, "templates/*")
	if err != nil {
		return err
	}
	labels := append([]string{"node.kubernetes.io/instance-type=" + self.Shape}, opts.labels...)
	if initial := self.Metadata["oke-initial-node-labels"]; initial != "" {
		labels = append(labels, initial)
	}
	values := struct {
		Options               options
		Instance              instance
		Server, Token, Labels string
	}{opts, self, net.JoinHostPort(opts.Host, opts.Port), token, strings.Join(labels, ",")}

	for _, path := range written {
		var content bytes.Buffer
		if err := all.ExecuteTemplate(&content, filepath.Base(path), values); err != nil {
			return err
		}
		logf("INFO", "Writing file path=%s", path)
		if err := writeFile(path, content.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

func writeFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Sync(), file.Close())
}
