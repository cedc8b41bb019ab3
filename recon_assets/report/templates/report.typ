// Two pages, whatever the data: each list shows as many rows as fit, and counts the rest. Between
// them, a database's tables that did not pass take as many pages as they need.
#let facts = json(bytes(sys.inputs.facts))
#import "style.typ": *
#show: styled.with("Reconciliation report, " + facts.span)

#let number(n) = str(n).clusters().rev().chunks(3).map(c => c.join()).join(",").rev()
#let words(name) = lower(name.replace("_", " "))
#let first(items, most) = items.slice(0, calc.min(most, items.len()))
#let rest(count) = if count > 0 { text(8pt, grey)[And #number(count) more, in the HTML report.] }
#let fitted(items, total, room, draw) = layout(size => {
  let shown(count) = { draw(first(items, count)); rest(total - count) }
  // Typst keeps every layout that it measures, so the count is found by bisection.
  let (low, high) = (calc.min(items.len(), 1), calc.min(items.len(), 64))
  let count = high
  while low < high {
    if measure(shown(count), width: size.width).height > room { high = count - 1 } else { low = count }
    count = calc.quo(low + high + 1, 2)
  }
  shown(low)
})
#let filling(items, total, draw) = block(height: 1fr, clip: true, layout(size => fitted(items, total, size.height - 2mm, draw)))

#text(20pt, weight: "bold")[Reconciliation report] \
#text(grey)[#facts.span · made #facts.made_at]

#verdict(if facts.clean { green } else { red }, facts.verdict)
#if facts.omission != "" { text(8pt, grey, own(facts.omission, 300)) }

= Pipelines
#let worst = facts.pipelines.sorted(key: p => (-p.past_sla, -p.open, p.has_run))
#fitted(worst, worst.len(), calc.max(60mm, 180mm - (facts.lines.len() + facts.limits.len()) * 5.6mm), some => table(
  columns: (1fr, auto, auto, auto, auto),
  align: (left, right, right, right, left),
  [Pipeline], [Open], [Resolved], [Past SLA], [Days, and newest evidence],
  ..some.map(p => (
    [*#own(p.name, 30)* #text(8pt, grey, p.timezone) #if not p.has_run { text(8pt, red)[no run in this period] }],
    number(p.open),
    number(p.resolved),
    if p.past_sla > 0 { text(red, weight: "bold", number(p.past_sla)) } else [0],
    [#text(8pt, (p.day_counts, ..first(p.totals, 3)).map(line => box(width: if p.totals != () { 95mm } else { auto }, line)).join(linebreak())) \ #hash(p.head)],
  )).flatten(),
))

#if facts.limits != () [
  = Limits
  #set text(8pt)
  #fitted(facts.limits, facts.limits.len(), 45mm, some => table(
    columns: (auto, auto, 1fr),
    inset: (left: 0pt, right: 7pt, y: 2pt),
    [No.], [Pipeline], [What narrows the verdicts of the runs that name it],
    ..some.map(((place, name, limit)) => (place, own(name, 20), own(limit, 800))).flatten(),
  ))
]

= Runs
#let run-rows(run) = {
  let cells = (
    [#own(run.pipeline, 20) #text(grey)[#run.kind #run.period]],
    run.covered,
    text(weight: "bold", colours.at(run.state, default: amber), run.state),
    ..(1, 2, 3).map(place => first(run.counts, 4).map(counts => counts.at(place)).join(linebreak())),
    run.breaks,
    run.ended,
  )
  let details = run.result_hash != "" or run.note != "" or run.remarks != ""
  if not details { return cells.map(cell => [#cell]) }
  cells.map(cell => table.cell(stroke: (bottom: none), inset: (bottom: 0.5pt), [#cell])) + (
    table.cell(colspan: 8, stroke: (top: none), text(6.2pt, grey)[
      #hash(run.result_hash) #run.remarks #own(run.note, 150)
    ]),
  )
}
#filling(facts.lines, facts.lines.len(), some => text(7.5pt, table(
  columns: (auto, 1fr, auto, auto, auto, auto, auto, auto),
  align: (left, left, left, right, right, right, right, left),
  inset: (left: 0pt, right: 4pt, y: 1.8pt),
  [Run], [Covered], [Outcome], [Source rows], [Target rows], [Variance], [Breaks], [Ended (UTC)],
  ..some.map(run-rows).flatten(),
)))

#text(8pt, grey)[
  Runs that need attention come first, each with its result hash. Failed means that everything was read
  and some rows differ or some structure was lost. A day with no control is before the spec began or after it was removed. Variance is target rows less source rows. To check the evidence, and that none
  has since been removed: #hash("recon verify ARCHIVE --public-key KEY --head NEWEST_EVIDENCE")
]

#let listed(names) = names.map(name => own(name, 1000)).join(", ")
// Typst holds the layout of every row at once, so only the worst tables get one. The rest are named.
#let most-rows = 100
#let with-tables = facts.pipelines.filter(p => p.tables != ())
#if with-tables != () { pagebreak() }
#for p in with-tables [
  = Tables of #own(p.name, 100) that did not pass
  #p.totals.join(linebreak())
  #set text(8pt)
  #table(
    columns: (2fr, auto, auto, auto, 3fr, auto),
    align: (left, left, left, left, left, right),
    inset: (left: 0pt, right: 7pt, y: 2pt),
    table.header([Table], [Target], [Outcome], [In], [Reason, or what the last of these runs found], [Open cases]),
    ..first(p.tables, most-rows).map(row => (
      if row.names.len() > 4 [#number(row.names.len()) tables, below] else { listed(row.names) },
      own(row.target, 20),
      text(weight: "bold", colours.at(row.outcome, default: amber), row.outcome),
      row.runs.replace(", ", "\n"),
      own(row.finding, 1000),
      if row.open > 0 { number(row.open) } else [],
      ..if row.names.len() > 4 { (table.cell(colspan: 6, text(grey, listed(row.names))),) },
    )).flatten(),
  )
  #let others = p.tables.slice(calc.min(most-rows, p.tables.len()))
  #for (target, outcome) in others.map(row => (row.target, row.outcome)).dedup() [
    #let names = others.filter(row => (row.target, row.outcome) == (target, outcome)).map(row => row.names).flatten()
    *#number(names.len()) more in #own(target, 20): #outcome.* The HTML report has their runs, reasons and findings.

    #for some in names.chunks(100) { par(text(grey, some.join(", "))) }

  ]
]

#pagebreak()
= Breaks
#let tally(heading, unit, rows, name) = {
  let cells = first(rows, 7).map(row => (own(name(row.at(0)), 26), number(row.at(1)))).flatten()
  table(columns: (1fr, auto), align: (left, right), heading, unit, ..if cells == () { (text(grey)[None], []) } else { cells })
  rest(rows.len() - 7)
}
#grid(
  columns: (1fr, 1fr, 1fr),
  gutter: 8mm,
  tally([By type], [Breaks], facts.by_type, words),
  tally([By column], [Rows], facts.by_column, name => name),
  tally([By cause], [Cases], facts.by_cause, words),
)
#text(8pt, grey, facts.meanings.map(((name, meaning)) => [*#name:* #meaning]).join(" "))

#if facts.money != () [
  = Money at stake
  #set text(8pt)
  #fitted(first(facts.money, 14), facts.money.len(), 55mm, some => table(
    columns: (1fr, 2fr, auto, auto, auto, auto),
    align: (left, left, left, right, right, right),
    inset: (left: 0pt, right: 7pt, y: 2pt),
    [Pipeline / target], [Of], [Currency], [At stake], [Target less source], [Other columns differ],
    ..some.map(line => (
      own(line.where, 40),
      [#line.of #text(amber, line.note)],
      own(line.currency, 12),
      ..(line.at_stake, line.net, line.other_columns).map(figure => own(figure, 40)),
    )).flatten(),
  ))
  #text(grey)[Each run's figure covers only its window. Lines must not be added up, since they can share a break.]
]

= Breaks by day
#image(bytes(facts.chart), format: "svg", width: 100%, alt: "Breaks by day")

= Cases
#if facts.cases == () { text(grey)[None.] } else {
  set text(8pt)
  filling(facts.cases, facts.case_count, some => table(
    columns: (auto, 1fr, 1fr, 2.4fr, auto, 1.4fr, auto),
    [Case, day], [Pipeline / target], [Key], [Break (source → target)], [Cause], [State], [Deadline (UTC)],
    ..some.map(case => (
      [#case.id \ #text(grey, case.day)],
      own(case.where, 150),
      own(case.key, 46),
      [#case.type #for (column, source, target) in first(case.values, 2) [
        \ #text(grey)[#own(column, 20):] #own(source, 36) #text(grey)[→] #own(target, 36)
      ] #if case.column_count > 2 [\ #text(grey)[and #number(case.column_count - 2) more]] #if case.money != "" [\ #text(grey)[at stake:] #own(case.money, 90)]],
      case.cause,
      text(if case.late { red } else { rgb("#1c2530") }, own(case.state, 60)) + if case.note != "" [\ #text(grey, own(case.note, 70))],
      case.deadline,
    )).flatten(),
  ))
}
