BEGIN TRANSACTION;
CREATE TABLE alerted_cases (
	break_id BIGINT NOT NULL, 
	kind TEXT NOT NULL, 
	alert_id BIGINT NOT NULL, 
	PRIMARY KEY (break_id, kind)
);
CREATE TABLE alerts (
	alert_id INTEGER NOT NULL, 
	pipeline_name TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	subject TEXT, 
	dedup_key TEXT NOT NULL, 
	severity TEXT NOT NULL, 
	summary TEXT NOT NULL, 
	raised_at DATETIME NOT NULL, 
	resolved_at DATETIME, 
	PRIMARY KEY (alert_id)
);
INSERT INTO "alerts" VALUES(1,'orders','run_failed','daily 2026-03-02','recon-run_failed-c4f81ae0-4501-4cda-a9e9-6b9bf4a80e05','error','orders: the daily run of 2026-03-02 gave no verdict. A key in RECON_TOKEN_KEY is shorter than 32 characters. `openssl rand -hex 32` makes one.','2026-03-03 02:00:00.000000',NULL);
CREATE TABLE audit_log (
	sequence BIGINT NOT NULL, 
	entry TEXT NOT NULL, 
	hash TEXT NOT NULL, 
	PRIMARY KEY (sequence)
);
INSERT INTO "audit_log" VALUES(1,'{"action":"spec_added","actor":"recon@batch","at":"2026-03-03T02:00:00Z","hash":"sha256:51f3a40239ac05c6a645d406252bfcbea9c8f782d529ab463f7cc8d6a2259cd8","pipeline":"orders","previous":null,"sequence":1,"spec":{"content":{"alerts":null,"attempts":5,"calendar":{"holidays":[],"weekend":[]},"casts":{},"columns":[],"deleted":null,"description":null,"digest":null,"equality":"exact","exclude":[],"group_by":[],"jobs":2,"key":[],"memory":500000000,"migrations":[],"mode":null,"name":"orders","order_by":[],"pushdown":"auto","range_rows":2,"resume_within":"86400s","rollup":null,"schedule":{"daily":"02:00:00","intraday":null,"sweep":"sun 04:00"},"sensitive":["id"],"sla":"14400s","source":{"query":null,"resource":"core","table":"t","where":null},"steps":null,"targets":{"copy":{"connector":{"kafka":null,"slot":null,"status":null,"topic":null},"mapping":{},"query":null,"replay":null,"resource":"copy","table":"t","where":null}},"thresholds":{"amplification":1.2,"halt":0.5,"halt_after":1000000,"mismatch_warning":0.01,"skew":3,"throughput_drop":0.4},"version":"1","version_column":"at","window":{"column":"at","lag":"90s","start":"2026-03-02","timezone":"UTC"}},"hash":"sha256:51f3a40239ac05c6a645d406252bfcbea9c8f782d529ab463f7cc8d6a2259cd8","profile":{"hash":"sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a","id":"exact@1","rules":{}}}}','sha256:4d52eaddf4ce71132db078ea68d1d9b2c5a7adc30b583a2c999bb3d217653b6f');
INSERT INTO "audit_log" VALUES(2,'{"action":"run_started","actor":"recon@batch","at":"2026-03-03T02:00:00Z","kind":"daily","period":"2026-03-02","pipeline":"orders","previous":"sha256:4d52eaddf4ce71132db078ea68d1d9b2c5a7adc30b583a2c999bb3d217653b6f","run_id":"ba527d35-bf78-4452-91ca-681859c79e6c","sequence":2}','sha256:1784bd8b69be4ce550e4adcc01636fcba8efd75982fbb374f8fdcee4f5e6fac0');
INSERT INTO "audit_log" VALUES(3,'{"action":"run_ended","actor":"recon@batch","at":"2026-03-03T02:00:00Z","error":"A key in RECON_TOKEN_KEY is shorter than 32 characters. `openssl rand -hex 32` makes one.","outcome":"aborted","pipeline":"orders","previous":"sha256:1784bd8b69be4ce550e4adcc01636fcba8efd75982fbb374f8fdcee4f5e6fac0","result_hash":"sha256:c473941a6bf0be296b5237070309410658031bc0964755427643e8dde1866121","result_object":".recon/archive/orders/000001-daily-2026-03-02","run_id":"ba527d35-bf78-4452-91ca-681859c79e6c","sequence":3,"status":"FAILED"}','sha256:67a287f268b2b6591cb888e44fdc72ca1d72a25c03aa8a1a387d243b26a488d7');
INSERT INTO "audit_log" VALUES(4,'{"action":"run_started","actor":"recon@batch","at":"2026-03-03T02:01:00Z","kind":"daily","period":"2026-03-02","pipeline":"orders","previous":"sha256:67a287f268b2b6591cb888e44fdc72ca1d72a25c03aa8a1a387d243b26a488d7","run_id":"7aa7646a-49fc-4460-be2a-e1ad8be5f4ca","sequence":4}','sha256:e1bb3c3f62885b3296aa323011fb2c7a85a5e9a9c0ba27922bfd689d5e678dfc');
INSERT INTO "audit_log" VALUES(5,'{"action":"run_ended","actor":"recon@batch","at":"2026-03-03T02:01:00Z","error":"A key in RECON_TOKEN_KEY is shorter than 32 characters. `openssl rand -hex 32` makes one.","outcome":"aborted","pipeline":"orders","previous":"sha256:e1bb3c3f62885b3296aa323011fb2c7a85a5e9a9c0ba27922bfd689d5e678dfc","result_hash":"sha256:c473941a6bf0be296b5237070309410658031bc0964755427643e8dde1866121","result_object":".recon/archive/orders/000002-daily-2026-03-02","run_id":"7aa7646a-49fc-4460-be2a-e1ad8be5f4ca","sequence":5,"status":"FAILED"}','sha256:9df0ba8c216fd2cc928f3ae7d3b7c2b48c51c396e170bc92616a8c8a44466eda');
INSERT INTO "audit_log" VALUES(6,'{"action":"outage_recorded","actor":"recon@batch","at":"2026-03-03T02:02:00Z","ended_at":"2026-03-01T02:00:00Z","note":"a recorded outage","pipeline_name":"orders","previous":"sha256:9df0ba8c216fd2cc928f3ae7d3b7c2b48c51c396e170bc92616a8c8a44466eda","sequence":6,"started_at":"2026-03-01T01:00:00Z","target":null}','sha256:acffb39232c1ec783b166b81fa6e820e30c816c55cbd050268c7c355700a0faa');
INSERT INTO "audit_log" VALUES(7,'{"action":"run_started","actor":"recon@batch","at":"2026-03-03T02:02:00Z","kind":"sweep","period":"2026-03-03","pipeline":"orders","previous":"sha256:acffb39232c1ec783b166b81fa6e820e30c816c55cbd050268c7c355700a0faa","run_id":"b7517804-d4c9-40fe-9b79-7cea5685d2ea","sequence":7}','sha256:f45440bcc3ee4113463000cb2e0fb48580868ec5925a350637154ffaefb7d6ff');
INSERT INTO "audit_log" VALUES(8,'{"action":"run_ended","actor":"recon@batch","at":"2026-03-03T02:02:00Z","break_count":null,"downstream_row_count":null,"error":null,"outcome":"skipped","pipeline":"orders","previous":"sha256:f45440bcc3ee4113463000cb2e0fb48580868ec5925a350637154ffaefb7d6ff","result_hash":"sha256:a96f78f9b8eee34342a0ace25086c1d407e20da8b75bbb95d91c918c6dea92ab","result_object":".recon/archive/orders/000003-sweep-2026-03-03","run_id":"b7517804-d4c9-40fe-9b79-7cea5685d2ea","sequence":8,"skip_reason":"A holiday.","source_row_count":null,"status":"SKIPPED"}','sha256:8e286f96ea3e9f814727333c17da1fd0239941915867c948df81797324328d22');
CREATE TABLE break_investigations (
	break_id INTEGER NOT NULL, 
	run_id TEXT, 
	pipeline_name TEXT NOT NULL, 
	target TEXT NOT NULL, 
	entity_id TEXT NOT NULL, 
	break_type TEXT NOT NULL, 
	detail TEXT NOT NULL, 
	identity BLOB NOT NULL, 
	entity_key BLOB NOT NULL, 
	sealed BOOLEAN NOT NULL, 
	fingerprint BLOB NOT NULL, 
	basis TEXT NOT NULL, 
	window_start DATETIME, 
	window_end DATETIME, 
	changed_at DATETIME, 
	quiet BOOLEAN NOT NULL, 
	detected_at DATETIME NOT NULL, 
	sla_deadline DATETIME NOT NULL, 
	warn_at DATETIME NOT NULL, 
	review_at DATETIME, 
	classified_at DATETIME, 
	auto_classified BOOLEAN NOT NULL, 
	classification TEXT, 
	reason TEXT, 
	replay_attempted BOOLEAN NOT NULL, 
	resolved_at DATETIME, 
	resolution_type TEXT, 
	resolved_by TEXT, 
	PRIMARY KEY (break_id), 
	FOREIGN KEY(run_id) REFERENCES recon_runs (run_id)
);
CREATE TABLE case_events (
	event_id INTEGER NOT NULL, 
	break_id BIGINT NOT NULL, 
	at DATETIME NOT NULL, 
	event TEXT NOT NULL, 
	actor TEXT NOT NULL, 
	note TEXT, 
	PRIMARY KEY (event_id)
);
CREATE TABLE checkpoints (
	job_id TEXT NOT NULL, 
	range_number BIGINT NOT NULL, 
	source_rows BIGINT NOT NULL, 
	target_rows BIGINT NOT NULL, 
	snapshots TEXT NOT NULL, 
	finished_at DATETIME NOT NULL, 
	digests BLOB NOT NULL, 
	findings BLOB, 
	PRIMARY KEY (job_id, range_number)
);
CREATE TABLE connector_sightings (
	pipeline_name TEXT NOT NULL, 
	target TEXT NOT NULL, 
	origin TEXT NOT NULL, 
	last_up_at DATETIME NOT NULL, 
	progress BIGINT, 
	PRIMARY KEY (pipeline_name, target, origin)
);
CREATE TABLE data_keys (
	key_id TEXT NOT NULL, 
	wrapped BLOB NOT NULL, 
	PRIMARY KEY (key_id)
);
CREATE TABLE dead_letters (
	job_id TEXT NOT NULL, 
	range_number BIGINT NOT NULL, 
	lower_bound TEXT, 
	upper_bound TEXT, 
	error TEXT NOT NULL, 
	attempts INTEGER NOT NULL, 
	failed_at DATETIME NOT NULL, 
	PRIMARY KEY (job_id, range_number)
);
CREATE TABLE evidence_bundles (
	pipeline_name TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	run_id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	manifest_hash TEXT NOT NULL, 
	PRIMARY KEY (pipeline_name, sequence), 
	FOREIGN KEY(run_id) REFERENCES recon_runs (run_id)
);
INSERT INTO "evidence_bundles" VALUES('orders',1,'ba527d35-bf78-4452-91ca-681859c79e6c','000001-daily-2026-03-02','sha256:9221a471f2dbb0558126ce48948852fca22e13bd1dbd74817851924d8dc43dc2');
INSERT INTO "evidence_bundles" VALUES('orders',2,'7aa7646a-49fc-4460-be2a-e1ad8be5f4ca','000002-daily-2026-03-02','sha256:5b4f9f8e9fd29fd367f3fc0fdee8af59abff2eb8b3fec7f7a4bc23409366f39d');
INSERT INTO "evidence_bundles" VALUES('orders',3,'b7517804-d4c9-40fe-9b79-7cea5685d2ea','000003-sweep-2026-03-03','sha256:c4b7f358ae28901dbaee2a9417cab70e5306661b9f24ed57e949939e256e2efc');
CREATE TABLE evidence_uploads (
	location TEXT NOT NULL, 
	pipeline_name TEXT NOT NULL, 
	name TEXT NOT NULL, 
	versions JSON NOT NULL, 
	PRIMARY KEY (location)
);
CREATE TABLE jobs (
	pipeline_name TEXT NOT NULL, 
	slot TEXT NOT NULL, 
	target TEXT NOT NULL, 
	job_id TEXT NOT NULL, 
	identity TEXT NOT NULL, 
	"plan" BLOB NOT NULL, 
	created_at DATETIME NOT NULL, 
	PRIMARY KEY (pipeline_name, slot, target)
);
CREATE TABLE outages (
	outage_id INTEGER NOT NULL, 
	pipeline_name TEXT NOT NULL, 
	target TEXT, 
	origin TEXT NOT NULL, 
	started_at DATETIME NOT NULL, 
	ended_at DATETIME, 
	note TEXT NOT NULL, 
	PRIMARY KEY (outage_id)
);
INSERT INTO "outages" VALUES(1,'orders',NULL,'recorded','2026-03-01 01:00:00.000000','2026-03-01 02:00:00.000000','a recorded outage');
CREATE TABLE outbox (
	message_id INTEGER NOT NULL, 
	channel TEXT NOT NULL, 
	thread TEXT NOT NULL, 
	message JSON NOT NULL, 
	attempts INTEGER NOT NULL, 
	next_attempt_at DATETIME NOT NULL, 
	delivered_at DATETIME, 
	last_error TEXT, 
	PRIMARY KEY (message_id)
);
INSERT INTO "outbox" VALUES(1,'hook','recon-run_failed-c4f81ae0-4501-4cda-a9e9-6b9bf4a80e05','{"format": 1, "action": "trigger", "pipeline": "orders", "at": "2026-03-03T02:00:00Z", "dedup_key": "recon-run_failed-c4f81ae0-4501-4cda-a9e9-6b9bf4a80e05", "kind": "run_failed", "severity": "error", "summary": "orders: the daily run of 2026-03-02 gave no verdict. A key in RECON_TOKEN_KEY is shorter than 32 characters. `openssl rand -hex 32` makes one."}',3,'2026-03-03 02:03:49.334419',NULL,'127.0.0.1 answered 503');
CREATE TABLE recon_runs (
	run_id TEXT NOT NULL, 
	pipeline_name TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	period TEXT NOT NULL, 
	launched_by TEXT NOT NULL, 
	window_start DATETIME, 
	window_end DATETIME NOT NULL, 
	scheduled_at DATETIME, 
	started_at DATETIME NOT NULL, 
	completed_at DATETIME, 
	status TEXT NOT NULL, 
	outcome TEXT, 
	source_row_count BIGINT, 
	downstream_row_count BIGINT, 
	break_count BIGINT, 
	result_hash TEXT, 
	result_object TEXT, 
	skip_reason TEXT, 
	error TEXT, 
	targets JSON, 
	PRIMARY KEY (run_id), 
	CONSTRAINT skip_needs_a_reason CHECK (status != 'SKIPPED' OR coalesce(trim(skip_reason), '') != '')
);
INSERT INTO "recon_runs" VALUES('ba527d35-bf78-4452-91ca-681859c79e6c','orders','daily','2026-03-02','recon@batch','2026-03-02 00:00:00.000000','2026-03-03 00:00:00.000000','2026-03-03 02:00:00.000000','2026-03-03 02:00:00.000000','2026-03-03 02:00:00.000000','FAILED','aborted',NULL,NULL,NULL,'sha256:c473941a6bf0be296b5237070309410658031bc0964755427643e8dde1866121','.recon/archive/orders/000001-daily-2026-03-02',NULL,'A key in RECON_TOKEN_KEY is shorter than 32 characters. `openssl rand -hex 32` makes one.',NULL);
INSERT INTO "recon_runs" VALUES('7aa7646a-49fc-4460-be2a-e1ad8be5f4ca','orders','daily','2026-03-02','recon@batch','2026-03-02 00:00:00.000000','2026-03-03 00:00:00.000000','2026-03-03 02:00:00.000000','2026-03-03 02:01:00.000000','2026-03-03 02:01:00.000000','FAILED','aborted',NULL,NULL,NULL,'sha256:c473941a6bf0be296b5237070309410658031bc0964755427643e8dde1866121','.recon/archive/orders/000002-daily-2026-03-02',NULL,'A key in RECON_TOKEN_KEY is shorter than 32 characters. `openssl rand -hex 32` makes one.',NULL);
INSERT INTO "recon_runs" VALUES('b7517804-d4c9-40fe-9b79-7cea5685d2ea','orders','sweep','2026-03-03','recon@batch',NULL,'2026-03-03 02:02:00.000000','2026-03-01 04:00:00.000000','2026-03-03 02:02:00.000000','2026-03-03 02:02:00.000000','SKIPPED','skipped',NULL,NULL,NULL,'sha256:a96f78f9b8eee34342a0ace25086c1d407e20da8b75bbb95d91c918c6dea92ab','.recon/archive/orders/000003-sweep-2026-03-03','A holiday.',NULL,'{}');
CREATE TABLE recon_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT recon_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "recon_version" VALUES('0001');
CREATE TABLE spec_versions (
	version_id INTEGER NOT NULL, 
	pipeline_name TEXT NOT NULL, 
	hash TEXT NOT NULL, 
	seen_at DATETIME NOT NULL, 
	PRIMARY KEY (version_id)
);
INSERT INTO "spec_versions" VALUES(1,'orders','sha256:51f3a40239ac05c6a645d406252bfcbea9c8f782d529ab463f7cc8d6a2259cd8','2026-03-03 02:00:00.000000');
CREATE TABLE stream_batches (
	batch_id INTEGER NOT NULL, 
	pipeline_name TEXT NOT NULL, 
	target TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	offsets JSON NOT NULL, 
	counts JSON NOT NULL, 
	PRIMARY KEY (batch_id)
);
CREATE INDEX cases_by_alert ON alerted_cases (alert_id);
CREATE INDEX alerts_by_subject ON alerts (pipeline_name, kind, subject);
CREATE INDEX events_by_case ON case_events (break_id);
CREATE INDEX messages_by_delivery ON outbox (delivered_at);
CREATE INDEX messages_by_thread ON outbox (thread);
CREATE INDEX runs_by_period ON recon_runs (pipeline_name, kind, period);
CREATE INDEX runs_by_status ON recon_runs (status, started_at);
CREATE INDEX cases_by_identity ON break_investigations (identity);
CREATE INDEX unresolved_cases ON break_investigations (pipeline_name, break_id) WHERE resolved_at IS NULL;
CREATE INDEX bundles_by_run ON evidence_bundles (run_id);
CREATE TRIGGER recon_runs_final BEFORE UPDATE ON recon_runs WHEN OLD.status != 'RUNNING' BEGIN SELECT raise(ABORT, 'the history in the ledger cannot be changed'); END;
CREATE TRIGGER recon_runs_kept BEFORE DELETE ON recon_runs BEGIN SELECT raise(ABORT, 'the history in the ledger cannot be changed'); END;
CREATE TRIGGER break_investigations_final BEFORE UPDATE ON break_investigations WHEN OLD.resolved_at IS NOT NULL OR OLD.replay_attempted AND NOT NEW.replay_attempted OR NEW.run_id IS NOT OLD.run_id OR NEW.pipeline_name IS NOT OLD.pipeline_name OR NEW.target IS NOT OLD.target OR NEW.entity_id IS NOT OLD.entity_id OR NEW.identity IS NOT OLD.identity OR NEW.detected_at IS NOT OLD.detected_at OR NEW.sla_deadline IS NOT OLD.sla_deadline BEGIN SELECT raise(ABORT, 'the history in the ledger cannot be changed'); END;
CREATE TRIGGER break_investigations_kept BEFORE DELETE ON break_investigations BEGIN SELECT raise(ABORT, 'the history in the ledger cannot be changed'); END;
CREATE TRIGGER case_events_final BEFORE UPDATE ON case_events WHEN true BEGIN SELECT raise(ABORT, 'the history in the ledger cannot be changed'); END;
CREATE TRIGGER case_events_kept BEFORE DELETE ON case_events BEGIN SELECT raise(ABORT, 'the history in the ledger cannot be changed'); END;
CREATE TRIGGER audit_log_final BEFORE UPDATE ON audit_log WHEN true BEGIN SELECT raise(ABORT, 'the history in the ledger cannot be changed'); END;
CREATE TRIGGER audit_log_kept BEFORE DELETE ON audit_log BEGIN SELECT raise(ABORT, 'the history in the ledger cannot be changed'); END;
CREATE TRIGGER spec_versions_final BEFORE UPDATE ON spec_versions WHEN true BEGIN SELECT raise(ABORT, 'the history in the ledger cannot be changed'); END;
CREATE TRIGGER spec_versions_kept BEFORE DELETE ON spec_versions BEGIN SELECT raise(ABORT, 'the history in the ledger cannot be changed'); END;
CREATE TRIGGER evidence_bundles_final BEFORE UPDATE ON evidence_bundles WHEN true BEGIN SELECT raise(ABORT, 'the history in the ledger cannot be changed'); END;
CREATE TRIGGER evidence_bundles_kept BEFORE DELETE ON evidence_bundles BEGIN SELECT raise(ABORT, 'the history in the ledger cannot be changed'); END;
CREATE TRIGGER evidence_uploads_final BEFORE UPDATE ON evidence_uploads WHEN true BEGIN SELECT raise(ABORT, 'the history in the ledger cannot be changed'); END;
CREATE TRIGGER evidence_uploads_kept BEFORE DELETE ON evidence_uploads BEGIN SELECT raise(ABORT, 'the history in the ledger cannot be changed'); END;
COMMIT;
