BEGIN TRANSACTION;
CREATE TABLE alerted_cases (
	break_id BIGINT NOT NULL, 
	kind TEXT NOT NULL, 
	alert_id BIGINT NOT NULL, 
	PRIMARY KEY (break_id, kind)
);
INSERT INTO "alerted_cases" VALUES(1,'open_break',1);
INSERT INTO "alerted_cases" VALUES(2,'open_break',1);
INSERT INTO "alerted_cases" VALUES(3,'open_break',1);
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
INSERT INTO "alerts" VALUES(1,'orders','open_break',NULL,'recon-open_break-2517dd89-a461-4235-a443-808f8bebe271','error','orders: 3 breaks open (3 missing in copy). The first deadline is 2026-03-03 06:01:00 UTC. See `recon breaks list --pipeline orders`.','2026-03-03 02:01:00.000000',NULL);
CREATE TABLE audit_log (
	sequence BIGINT NOT NULL, 
	entry TEXT NOT NULL, 
	hash TEXT NOT NULL, 
	PRIMARY KEY (sequence)
);
INSERT INTO "audit_log" VALUES(1,'{"action":"spec_added","actor":"recon@batch","at":"2026-03-03T02:00:00Z","hash":"sha256:51f3a40239ac05c6a645d406252bfcbea9c8f782d529ab463f7cc8d6a2259cd8","pipeline":"orders","previous":null,"sequence":1,"spec":{"content":{"alerts":null,"attempts":5,"calendar":{"holidays":[],"weekend":[]},"casts":{},"columns":[],"deleted":null,"description":null,"digest":null,"equality":"exact","exclude":[],"group_by":[],"jobs":2,"key":[],"memory":500000000,"migrations":[],"mode":null,"name":"orders","order_by":[],"pushdown":"auto","range_rows":2,"resume_within":"86400s","rollup":null,"schedule":{"daily":"02:00:00","intraday":null,"sweep":"sun 04:00"},"sensitive":["id"],"sla":"14400s","source":{"query":null,"resource":"core","table":"t","where":null},"steps":null,"targets":{"copy":{"connector":{"kafka":null,"slot":null,"status":null,"topic":null},"mapping":{},"query":null,"replay":null,"resource":"copy","table":"t","where":null}},"thresholds":{"amplification":1.2,"halt":0.5,"halt_after":1000000,"mismatch_warning":0.01,"skew":3,"throughput_drop":0.4},"version":"1","version_column":"at","window":{"column":"at","lag":"90s","start":"2026-03-02","timezone":"UTC"}},"hash":"sha256:51f3a40239ac05c6a645d406252bfcbea9c8f782d529ab463f7cc8d6a2259cd8","profile":{"hash":"sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a","id":"exact@1","rules":{}}}}','sha256:4d52eaddf4ce71132db078ea68d1d9b2c5a7adc30b583a2c999bb3d217653b6f');
INSERT INTO "audit_log" VALUES(2,'{"action":"run_started","actor":"recon@batch","at":"2026-03-03T02:00:00Z","kind":"daily","period":"2026-03-02","pipeline":"orders","previous":"sha256:4d52eaddf4ce71132db078ea68d1d9b2c5a7adc30b583a2c999bb3d217653b6f","run_id":"ad5e8045-f38f-45f4-a553-d6fe6a020111","sequence":2}','sha256:98e6592825018cd7f534dd65b79830ff4c98d8ee06d9eb8927e28a571060ea95');
INSERT INTO "audit_log" VALUES(3,'{"action":"run_ended","actor":"recon@batch","at":"2026-03-03T02:00:00Z","break_count":0,"downstream_row_count":3,"error":null,"outcome":"passed","pipeline":"orders","previous":"sha256:98e6592825018cd7f534dd65b79830ff4c98d8ee06d9eb8927e28a571060ea95","result_hash":"sha256:5d603f9194da4fb6e96d51058318ccee7bb04e17083e5787131756869056c84f","result_object":".recon/archive/orders/000001-daily-2026-03-02","run_id":"ad5e8045-f38f-45f4-a553-d6fe6a020111","sequence":3,"skip_reason":null,"source_row_count":3,"status":"COMPLETED"}','sha256:062023ee8bf752cfa9bd3d08827cf7dacfbe8bf64cd87d2a86f5f7f5e8d61148');
INSERT INTO "audit_log" VALUES(4,'{"action":"run_started","actor":"recon@batch","at":"2026-03-03T02:01:00Z","kind":"daily","period":"2026-03-02","pipeline":"orders","previous":"sha256:062023ee8bf752cfa9bd3d08827cf7dacfbe8bf64cd87d2a86f5f7f5e8d61148","run_id":"bb8448df-b268-4cf0-b8b7-7173bd76f076","sequence":4}','sha256:706d79d348e741858304ab860d7661f31239dacb61d6d4dc3487fd965ba363ff');
INSERT INTO "audit_log" VALUES(5,'{"action":"run_ended","actor":"recon@batch","at":"2026-03-03T02:01:00Z","break_count":3,"downstream_row_count":0,"error":null,"outcome":"failed","pipeline":"orders","previous":"sha256:706d79d348e741858304ab860d7661f31239dacb61d6d4dc3487fd965ba363ff","result_hash":"sha256:7c9c41321bfdf61ebc61c67ac1e5530a5586771ea6b24a60693a95e799ac2de7","result_object":".recon/archive/orders/000002-daily-2026-03-02","run_id":"bb8448df-b268-4cf0-b8b7-7173bd76f076","sequence":5,"skip_reason":null,"source_row_count":3,"status":"COMPLETED"}','sha256:b2e39a749d42dc775b5dbf1f333a4582eebef80e00a36291845342eeccc98b35');
INSERT INTO "audit_log" VALUES(6,'{"action":"cases_resolved","actor":"the duty manager","at":"2026-03-03T02:02:00Z","cases":"2","how":"accepted","note":"Known. (entered as recon@batch)","previous":"sha256:b2e39a749d42dc775b5dbf1f333a4582eebef80e00a36291845342eeccc98b35","sequence":6}','sha256:81b5988071b610fdbb7d9e9893b2370a5e7d3108b9af29139ec9e560b15246e1');
INSERT INTO "audit_log" VALUES(7,'{"action":"outage_recorded","actor":"recon@batch","at":"2026-03-03T02:02:00Z","ended_at":"2026-03-01T02:00:00Z","note":"a recorded outage","pipeline_name":"orders","previous":"sha256:81b5988071b610fdbb7d9e9893b2370a5e7d3108b9af29139ec9e560b15246e1","sequence":7,"started_at":"2026-03-01T01:00:00Z","target":null}','sha256:fd1e9aa2e5f997919e8007326635444a20669f357be1ccd2a9f37a15b485cc85');
INSERT INTO "audit_log" VALUES(8,'{"action":"run_started","actor":"recon@batch","at":"2026-03-03T02:02:00Z","kind":"sweep","period":"2026-03-03","pipeline":"orders","previous":"sha256:fd1e9aa2e5f997919e8007326635444a20669f357be1ccd2a9f37a15b485cc85","run_id":"5a183608-c8c0-40c6-85b5-9d6f765f0bb5","sequence":8}','sha256:bafb9b83274e5081ac78851c041aa333def7e35fc410252e3994bf02833c8657');
INSERT INTO "audit_log" VALUES(9,'{"action":"run_ended","actor":"recon@batch","at":"2026-03-03T02:02:00Z","break_count":null,"downstream_row_count":null,"error":null,"outcome":"skipped","pipeline":"orders","previous":"sha256:bafb9b83274e5081ac78851c041aa333def7e35fc410252e3994bf02833c8657","result_hash":"sha256:a96f78f9b8eee34342a0ace25086c1d407e20da8b75bbb95d91c918c6dea92ab","result_object":".recon/archive/orders/000003-sweep-2026-03-03","run_id":"5a183608-c8c0-40c6-85b5-9d6f765f0bb5","sequence":9,"skip_reason":"A holiday.","source_row_count":null,"status":"SKIPPED"}','sha256:242c6e8ac5fd0d9a2b29c12324d9532bec233b0a52fd5353d9971b5ed93ae45f');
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
INSERT INTO "break_investigations" VALUES(1,'bb8448df-b268-4cf0-b8b7-7173bd76f076','orders','copy','hmac:baae1be9:a930be815b7f64e5ac49','missing','{"key": {"id": "hmac:baae1be9:a930be815b7f64e5ac49"}, "source": {"v": "a", "at": "2026-03-02T12:00:00"}, "target": null}',X'F2734D52774887F9FACAB11CF31F82FBB6D5C03B',X'5763111A331BE1B10F51064435A29F147167F845A5FA9B092961D88A5F',1,X'91783B387705BC2726289E9B80908AE7CE4D4CB8','88f1d99f333d07fd',NULL,NULL,NULL,0,'2026-03-03 02:01:00.000000','2026-03-03 06:01:00.000000','2026-03-03 04:01:00.000000','2026-03-03 02:16:00.000000','2026-03-03 02:01:00.000000',1,'OPEN_BREAK','Nothing explains it.',0,NULL,NULL,NULL);
INSERT INTO "break_investigations" VALUES(2,'bb8448df-b268-4cf0-b8b7-7173bd76f076','orders','copy','hmac:baae1be9:0fb196ededbdac680bb4','missing','{"key": {"id": "hmac:baae1be9:0fb196ededbdac680bb4"}, "source": {"v": "b", "at": "2026-03-02T12:00:00"}, "target": null}',X'25300E3879C4CDC19BEF3618B8EE6A4911E58810',X'E329E1F6FD4B827C6A682229977275608966C946C0A260E98E21D74A8B',1,X'89FCE1AB70ECC06590F3650D5071E08B1DE4CBCE','88f1d99f333d07fd',NULL,NULL,NULL,0,'2026-03-03 02:01:00.000000','2026-03-03 06:01:00.000000','2026-03-03 04:01:00.000000',NULL,'2026-03-03 02:01:00.000000',1,'OPEN_BREAK','Nothing explains it.',0,'2026-03-03 02:02:00.000000','accepted','the duty manager');
INSERT INTO "break_investigations" VALUES(3,'bb8448df-b268-4cf0-b8b7-7173bd76f076','orders','copy','hmac:baae1be9:db3155cabb6ccaf23fec','missing','{"key": {"id": "hmac:baae1be9:db3155cabb6ccaf23fec"}, "source": {"v": "c", "at": "2026-03-02T12:00:00"}, "target": null}',X'6C985E525FE46942EB71A4C1B49BC464327DE0EE',X'267455EE31F0E785744E5D488181FE83EDE32D617EEABEF701CC85AF79',1,X'A5ADEB6AFFDF6DD126EE8A872F4616D5470BBE44','88f1d99f333d07fd',NULL,NULL,NULL,0,'2026-03-03 02:01:00.000000','2026-03-03 06:01:00.000000','2026-03-03 04:01:00.000000','2026-03-03 02:16:00.000000','2026-03-03 02:01:00.000000',1,'OPEN_BREAK','Nothing explains it.',0,NULL,NULL,NULL);
CREATE TABLE case_events (
	event_id INTEGER NOT NULL, 
	break_id BIGINT NOT NULL, 
	at DATETIME NOT NULL, 
	event TEXT NOT NULL, 
	actor TEXT NOT NULL, 
	note TEXT, 
	PRIMARY KEY (event_id)
);
INSERT INTO "case_events" VALUES(1,1,'2026-03-03 02:01:00.000000','detected','recon','Found by run bb8448df-b268-4cf0-b8b7-7173bd76f076.');
INSERT INTO "case_events" VALUES(2,2,'2026-03-03 02:01:00.000000','detected','recon','Found by run bb8448df-b268-4cf0-b8b7-7173bd76f076.');
INSERT INTO "case_events" VALUES(3,3,'2026-03-03 02:01:00.000000','detected','recon','Found by run bb8448df-b268-4cf0-b8b7-7173bd76f076.');
INSERT INTO "case_events" VALUES(4,1,'2026-03-03 02:01:00.000000','OPEN_BREAK','recon','Nothing explains it.');
INSERT INTO "case_events" VALUES(5,2,'2026-03-03 02:01:00.000000','OPEN_BREAK','recon','Nothing explains it.');
INSERT INTO "case_events" VALUES(6,3,'2026-03-03 02:01:00.000000','OPEN_BREAK','recon','Nothing explains it.');
INSERT INTO "case_events" VALUES(7,2,'2026-03-03 02:02:00.000000','resolved: accepted','the duty manager','Known. (entered as recon@batch)');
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
INSERT INTO "data_keys" VALUES('baae1be9',X'464236CE83F0EEB707C7CCB55F55798115AF3B61CF52166713ABEF12DE524050B2306F2A54AD0F3A3124F43D5AD96231BF806957D4AEC6BA1EC9B4C0');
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
INSERT INTO "evidence_bundles" VALUES('orders',1,'ad5e8045-f38f-45f4-a553-d6fe6a020111','000001-daily-2026-03-02','sha256:7c3ae97a0c905b4425c0f5d51c815a41b058313621dafa7b8a9ab0445502f889');
INSERT INTO "evidence_bundles" VALUES('orders',2,'bb8448df-b268-4cf0-b8b7-7173bd76f076','000002-daily-2026-03-02','sha256:a74cdf75dfe34bb4197c697fa9d946fff89b211f9642cd4a6b5ef0a8f4d731a2');
INSERT INTO "evidence_bundles" VALUES('orders',3,'5a183608-c8c0-40c6-85b5-9d6f765f0bb5','000003-sweep-2026-03-03','sha256:990afcf4b98889b4767a240af315e075f45ed6657fc0cf4b5376e377d7a4c04b');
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
INSERT INTO "outbox" VALUES(1,'hook','recon-open_break-2517dd89-a461-4235-a443-808f8bebe271','{"format": 1, "action": "trigger", "pipeline": "orders", "at": "2026-03-03T02:01:00Z", "dedup_key": "recon-open_break-2517dd89-a461-4235-a443-808f8bebe271", "kind": "open_break", "severity": "error", "summary": "orders: 3 breaks open (3 missing in copy). The first deadline is 2026-03-03 06:01:00 UTC. See `recon breaks list --pipeline orders`."}',2,'2026-03-03 02:02:55.474420',NULL,'127.0.0.1 answered 503');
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
INSERT INTO "recon_runs" VALUES('ad5e8045-f38f-45f4-a553-d6fe6a020111','orders','daily','2026-03-02','recon@batch','2026-03-02 00:00:00.000000','2026-03-03 00:00:00.000000','2026-03-03 02:00:00.000000','2026-03-03 02:00:00.000000','2026-03-03 02:00:00.000000','COMPLETED','passed',3,3,0,'sha256:5d603f9194da4fb6e96d51058318ccee7bb04e17083e5787131756869056c84f','.recon/archive/orders/000001-daily-2026-03-02',NULL,NULL,'{"copy": {"outcome": "passed", "assurance": "verified", "rows": {"source": 3, "target": 3}, "breaks": {"missing": 0, "phantom": 0, "stale": 0, "field_divergence": 0}, "columns": {}}}');
INSERT INTO "recon_runs" VALUES('bb8448df-b268-4cf0-b8b7-7173bd76f076','orders','daily','2026-03-02','recon@batch','2026-03-02 00:00:00.000000','2026-03-03 00:00:00.000000','2026-03-03 02:00:00.000000','2026-03-03 02:01:00.000000','2026-03-03 02:01:00.000000','COMPLETED','failed',3,0,3,'sha256:7c9c41321bfdf61ebc61c67ac1e5530a5586771ea6b24a60693a95e799ac2de7','.recon/archive/orders/000002-daily-2026-03-02',NULL,NULL,'{"copy": {"outcome": "failed", "assurance": "verified", "rows": {"source": 3, "target": 0}, "breaks": {"missing": 3, "phantom": 0, "stale": 0, "field_divergence": 0}, "columns": {}}}');
INSERT INTO "recon_runs" VALUES('5a183608-c8c0-40c6-85b5-9d6f765f0bb5','orders','sweep','2026-03-03','recon@batch',NULL,'2026-03-03 02:02:00.000000','2026-03-01 04:00:00.000000','2026-03-03 02:02:00.000000','2026-03-03 02:02:00.000000','SKIPPED','skipped',NULL,NULL,NULL,'sha256:a96f78f9b8eee34342a0ace25086c1d407e20da8b75bbb95d91c918c6dea92ab','.recon/archive/orders/000003-sweep-2026-03-03','A holiday.',NULL,'{}');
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
