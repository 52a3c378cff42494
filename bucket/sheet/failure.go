package sheet

import (
	"regexp"
	"strings"
)

// failure is what a formula that failed leaves in its cell, in upper case. A tag such as #general or
// #FF0000 is none.
var failure = regexp.MustCompile(`^(?:` + strings.Join([]string{
	`#[¡¿]?\pL[\pL\pM\d/_. ]*[!?]`, // #REF!, #DIV/0!, #¿NOMBRE?, #ЗНАЧ!
	`#\pL\.?/\pL\.?`,               // #N/A, #N/D, #Н/Д
	`#DIV/0`,
	`#(?:NV|NB|YOK|BRAK|HIÁNYZIK|NEDOSTUPNÝ|NENÍ_K_DISPOZICI|GETTING_DATA|ERROR|FEHLER)`,
	`#N/A .+`, // a data add-in's, with its reason
	`#{3,}`,   // a column that is too narrow
	`(?:ERR|ERRO|ERRORE|FEHLER) ?: ?[57]\d\d`, // LibreOffice's Err:502
}, "|") + `)$`)

// Failed reports whether a cell has a spreadsheet's error in place of a value, in any of its languages.
func Failed(cell string) bool {
	return strings.ContainsAny(cell, "#:") && failure.MatchString(strings.ToUpper(cell))
}
