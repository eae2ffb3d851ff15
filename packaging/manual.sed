# Mends help2man's reading of argp's text: examples keep their lines, and groups get headings.
/^\.SH EXAMPLES/a .nf
/^\.IP$/ {
    N
    s/^\.IP\n\(.*:\)$/.SS "\1"/
}
