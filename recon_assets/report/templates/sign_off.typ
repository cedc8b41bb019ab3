// As many pages as it takes. A list that was cut says so in its `more`.
#let facts = json(bytes(sys.inputs.facts))
#import "style.typ": *
#show: styled.with("Reconciliation sign-off, " + facts.made_at)

// Lets a long name or address break anywhere, so that it stays in its cell.
#let whole(value) = if value.len() < 40 { value } else { value.replace(regex("\\S{40}"), found => found.text + "\u{200b}") }
#let lines(heads, widths, rows) = text(8.5pt, table(columns: widths, table.header(..heads), ..rows.flatten().map(whole)))

#let more(list) = if list.more != "" { text(8.5pt, grey, list.more) }
#let sentences(head, list) = lines(("Of", head), (1fr, 3.2fr), list.rows) + more(list)

#text(20pt, weight: "bold")[Reconciliation sign-off] \
#text(grey)[Made #facts.made_at]

#let is-qualified = facts.outcome == "passed" and facts.assurance == "partial"
#verdict(if is-qualified { amber } else { colours.at(facts.outcome, default: amber) }, facts.verdict)
#facts.basis

= Sides
#lines(("Side", "Database or table", "Snapshot"), (auto, 1fr, 1fr), facts.sides)

= Limits of this verdict
#if facts.limits.rows == () [None.] else { sentences("Limit", facts.limits) }

#for list in facts.findings [
  = #list.title
  #block(sticky: true, text(8.5pt, grey, list.meaning))
  #text(8.5pt, table(
    columns: (1.1fr, 0.9fr, 2fr, 2.8fr),
    table.header[Of][Kind][Source][Target],
    // A reason is a header of its own, so that it is repeated above its rows on the next page.
    ..list.rows.map(row => if row.len() == 1 {
      table.header(level: 2, table.cell(colspan: 4, fill: navy.lighten(93%), strong("Reason: ") + whole(row.first())))
    } else { row.map(whole) }).flatten(),
  ))
  #more(list)
]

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

#for (outcome, count, names) in facts.other_tables [
  #text(8.5pt)[*#count more, #outcome.* The JSON and the HTML report have their rows and digests.] \
  #text(7.5pt, whole(names))

]

#for (title, list) in facts.sections [
  = #title
  #sentences(title, list)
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
