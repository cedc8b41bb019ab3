// As many pages as it takes: a sign-off leaves nothing out.
#let facts = json(bytes(sys.inputs.facts))
#import "style.typ": *
#show: styled.with("Reconciliation sign-off, " + facts.made_at)

// Lets a long name or address break anywhere, so that it stays in its cell.
#let whole(value) = if value.len() < 40 { value } else { value.replace(regex("\\S{40}"), found => found.text + "\u{200b}") }
#let lines(heads, widths, rows) = text(8.5pt, table(columns: widths, table.header(..heads), ..rows.flatten().map(whole)))

#text(20pt, weight: "bold")[Reconciliation sign-off] \
#text(grey)[Made #facts.made_at]

#verdict(colours.at(facts.outcome, default: amber), facts.verdict)
#facts.basis

= Limits of this verdict
#if facts.limits == () [None.] else { lines(("Of", "Limit"), (1fr, 3.2fr), facts.limits) }

= Sides
#lines(("Side", "Database or table", "Snapshot"), (auto, 1fr, 1fr), facts.sides)

= Tables
#text(8pt, table(
  columns: (1fr, 19mm, 21mm, 21mm, 14mm),
  align: (left, left, right, right, right),
  inset: (left: 0pt, right: 4pt, y: 3pt),
  table.header[Table, and the root digest of both sides or of each][Outcome][Source rows][Target rows][Breaks],
  ..facts.tables.map(one => (
    table.cell(breakable: false, strong(whole(one.name)) + h(6pt) + text(grey, whole(one.matched)) + one.roots.map(root => linebreak() + hash(root)).join()),
    text(weight: "bold", colours.at(one.outcome, default: amber), one.outcome),
    ..one.rows,
    one.breaks,
  )).flatten(),
))

#if facts.lost != () [
  = Structure that the target lost or weakened
  #let rows = facts.lost.map(row => row.map(cell => if cell == "" { "none" } else { cell }))
  #lines(("Table", "Kind", "Source", "Target"), (1fr, auto, 2fr, 2fr), rows)
]

#for (title, rows) in facts.sections [
  = #title
  #lines(("Of", title), (1fr, 3.2fr), rows)
]

#block(breakable: false)[
  = Evidence
  #if facts.evidence == () [
    This run was not signed, since no evidence was asked for.
  ] else [
    #grid(columns: (auto, 1fr), gutter: 6pt, ..facts.evidence.map(((name, value)) => (text(grey, name), hash(value))).flatten())
    To check it offline: #hash("recon verify FOLDER --public-key KEY --head MANIFEST_HASH")
  ]
  #v(12mm)
  #grid(columns: (1fr, 1fr, 1fr), gutter: 8mm, ..([Approved by], [Date], [Signature]).map(label => {
    line(length: 100%, stroke: 0.4pt + grey)
    v(-2mm)
    text(8pt, grey, label)
  }))
]
