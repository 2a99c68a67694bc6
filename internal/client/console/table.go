package console

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A tableRow has the cells that kubectl get prints for an object.
type tableRow struct {
	columns []metav1.TableColumnDefinition
	cells   []any
}

// cell is empty for a column that the hub does not have.
func (r tableRow) cell(column string) string {
	if i := slices.IndexFunc(r.columns, func(c metav1.TableColumnDefinition) bool { return c.Name == column }); i >= 0 && i < len(r.cells) {
		return fmt.Sprint(r.cells[i])
	}
	return ""
}

// listRows lists a resource as a table, which is a small fraction of the size of its objects.
func (u *User) listRows(ctx context.Context, resource, namespace string) ([]tableRow, error) {
	result := u.Hub.RESTClient().Get().NamespaceIfScoped(namespace, namespace != "").Resource(resource).Param("includeObject", string(metav1.IncludeNone)).
		SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").Do(ctx)
	body, _ := result.Raw() // Error returns the same failure, with the server's message.
	if err := result.Error(); err != nil {
		return nil, err
	}
	var table metav1.Table
	if err := json.Unmarshal(body, &table); err != nil {
		return nil, err
	}
	rows := make([]tableRow, len(table.Rows))
	for i, row := range table.Rows {
		rows[i] = tableRow{table.ColumnDefinitions, row.Cells}
	}
	return rows, nil
}
