package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/varco-limiter/varco/api/display"
	"github.com/varco-limiter/varco/api/varcov1"
)

// shownTenants is how many of a bucket's are printed as text.
const shownTenants = 20

// printShares prints how a fair bucket is shared, the tenant that was asked about first.
func printShares(w io.Writer, b *varcov1.Bucket) {
	shown := b.Shares.GetLargest()
	if own := b.Shares.GetOwn(); own != nil {
		isOwn := func(t *varcov1.TenantShare) bool { return t.Tenant == own.Tenant && t.Priority == own.Priority }
		shown = append([]*varcov1.TenantShare{own}, slices.DeleteFunc(slices.Clone(shown), isOwn)...)
	}
	if len(shown) == 0 {
		return
	}
	shown = shown[:min(len(shown), shownTenants)]
	rows := [][]any{{"HASH", "PRIORITY", "WEIGHT", "SHARE", "OWES", "HOLDS", "CHECKS/S", "DENIED/S", "TENANT"}}
	for _, t := range shown {
		rows = append(rows, []any{
			t.Tenant[:min(len(t.Tenant), subjectDigits)], strconv.Itoa(int(t.Priority)), strconv.Itoa(int(t.Weight)), display.Share(t.Part, 1),
			amountIn(b.Currency, t.Owed), amountIn(b.Currency, t.Held), display.Rate(t.CheckRate), display.Rate(t.DeniedRate), cmp.Or(t.Whose, "?"),
		})
	}
	if more := b.Shares.Tenants - int64(len(shown)); more > 0 {
		rows = append(rows, []any{fmt.Sprintf("(%d more)", more)})
	}
	fmt.Fprintln(w)
	printColumns(w, rows)
}
