package daemon

import (
	"errors"
	"fmt"

	"github.com/varco-limiter/varco/api/webhook"
	"github.com/varco-limiter/varco/bucket/warning"
	"github.com/varco-limiter/varco/cmd/varco/internal/watch"
)

// Webhook is where warnings are posted. Its zero value is nowhere.
type Webhook struct{ URL, SecretFile string }

// Open returns a sender with the secrets as they are now.
func (w Webhook) Open() (*webhook.Sender, error) {
	return w.open(watch.New(w.SecretFile, maxSecretBytes))
}

func (w Webhook) open(file *watch.File) (*webhook.Sender, error) {
	switch {
	case w.URL == "":
		return nil, errors.New("there is nowhere to send warnings to: add --webhook-url")
	case w.SecretFile == "":
		return nil, errors.New("--webhook-url needs --webhook-secret-file, so that the receiver can tell who sends: make one with 'varco keygen FILE'")
	}
	secrets, err := w.parseSecrets(file.Read())
	if err != nil {
		return nil, err
	}
	sender, err := webhook.New(w.URL, secrets)
	if err != nil {
		return nil, fmt.Errorf("--webhook-url: %w", err)
	}
	return sender, nil
}

func (w Webhook) parseSecrets(content []byte, err error) (webhook.Secrets, error) {
	if err != nil {
		return webhook.Secrets{}, fmt.Errorf("cannot read the webhook's secret: %w", err)
	}
	secrets, err := webhook.ParseSecrets(content)
	if err != nil {
		return webhook.Secrets{}, fmt.Errorf("%s: %w", w.SecretFile, err)
	}
	return secrets, nil
}

// receivers returns the channels that the node delivers warnings to.
func (d *Daemon) receivers() (map[warning.Channel]warning.Receiver, error) {
	all := map[warning.Channel]warning.Receiver{}
	if d.kafka != nil && d.cfg.Kafka.EventsTopic != "" {
		all[warning.Kafka] = d.kafka
	}
	w := d.cfg.Webhook
	if w == (Webhook{}) {
		return all, nil
	}
	file := watch.New(w.SecretFile, maxSecretBytes)
	sender, err := w.open(file)
	if err != nil {
		return nil, err
	}
	d.follow(file, func(content []byte, err error) {
		secrets, err := w.parseSecrets(content, err)
		if err != nil {
			d.log.Error("keeping the webhook's secret in force", "file", w.SecretFile, "error", err)
			return
		}
		sender.SetSecrets(secrets)
		d.log.Info("read the webhook's secret again", "file", w.SecretFile)
	})
	all[warning.Webhook] = sender
	return all, nil
}
