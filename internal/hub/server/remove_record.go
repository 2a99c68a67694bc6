package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/registry"
)

func removeRecordCommand(ctx context.Context) *cobra.Command {
	command := &cobra.Command{
		Use:   "remove-record KEY",
		Short: "Remove an unreadable record from the hub's running etcd",
		Long: "Removes an unreadable record from the hub's running etcd, and writes its value to standard output.\n" +
			"KEY is as the alert ServicehubRecordUnreadable gives it. A record that the hub can read is refused.",
		Args: cobra.ExactArgs(1),
	}
	encrypted := command.Flags().Bool("encrypted", false, "Remove an encrypted record, of which this command cannot tell whether it is readable.")
	return withRunningEtcd(ctx, command, func(client *clientv3.Client, args []string) error {
		key := args[0]
		found, err := client.Get(ctx, key)
		if err != nil {
			return err
		}
		if len(found.Kvs) == 0 {
			return fmt.Errorf("etcd has no key %q", key)
		}
		record := found.Kvs[0]
		if err := checkUnreadable(key, record.Value, *encrypted); err != nil {
			return fmt.Errorf("%q was not removed: %w", key, err)
		}
		if _, err := command.OutOrStdout().Write(record.Value); err != nil {
			return err
		}
		removal, err := client.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(key), "=", record.ModRevision)).Then(clientv3.OpDelete(key)).Commit()
		if err != nil {
			return err
		}
		if !removal.Succeeded {
			return fmt.Errorf("%q was not removed: it has just changed", key)
		}
		fmt.Fprintf(command.ErrOrStderr(), "Removed %q\n", key)
		return nil
	})
}

func checkUnreadable(key string, value []byte, mayBeEncrypted bool) error {
	_, objectKey, isObject := strings.Cut(key, "/"+v1alpha1.GroupName+"/")
	_, ledgerKey, isLedger := strings.Cut(key, "/ledger/")
	switch {
	case !isObject && !isLedger:
		return errors.New("it is neither an object's key nor the ledger's")
	case isObject && bytes.HasPrefix(value, []byte("k8s:enc:")) && !mayBeEncrypted:
		return errors.New("it is encrypted; compare the key with the alert, and add --encrypted")
	case isObject && registry.Readable(objectKey, value), !isObject && ledger.Readable(ledgerKey, value):
		return errors.New("the hub can read it")
	default:
		return nil
	}
}
