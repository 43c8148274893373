# Amazon 2014 reviews, 5-core. Give events.path, items.path and workspace with --set.
name: amazon
events: {path: events.csv.gz, user: user_id, item: item_id, time: timestamp}
items: {path: items.jsonl.gz, id: item_id, text: [title, brand, categories, price]}
split: {kind: leave_one_out}
