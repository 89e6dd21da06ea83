//! The chart in `examples/postgres` through its life, and the examples that use its database.

use std::thread;

use baton_cluster_tests::{Namespace, Program, assert_mentions, eventually, eventually_some, name, patience, text};

use crate::{apply, example, load_images};

struct Shop {
    ns: Namespace,
}

impl Shop {
    fn upgrade(&self, version: u32) -> Program {
        let values = format!("version={version}");
        self.ns.helm(&["upgrade", "--install", "shop", "examples/postgres", "--set", &values])
    }

    fn psql(&self, database: &str, sql: &str) -> Program {
        self.ns.kubectl(&["exec", "shop-postgres-0", "--", "psql", "-U", "shop", "-d", database, "-qAtc", sql])
    }

    #[track_caller]
    fn query(&self, sql: &str) -> String {
        self.psql("shop", sql).ok().trim().into()
    }

    /// The schema's version, and the customers.
    #[track_caller]
    fn rows(&self) -> String {
        self.query("SELECT max(version) FROM migrations; SELECT * FROM customers ORDER BY welcomed_by")
    }

    fn sign_up(&self, email: &str) {
        self.query(&format!("INSERT INTO customers (email) VALUES ('{email}')"));
        eventually("the worker has seen it", || {
            self.query("SELECT count(*) FROM customers WHERE welcomed_by IS NULL") == "0"
        });
    }

    /// Waits for a pod of this version, and returns its phase and how often it has crashed.
    fn worker(&self, version: u32) -> (String, u64) {
        let selector = format!("app=shop,version={version}");
        let pod = eventually_some("it has a pod", || self.ns.list("pods", &selector).pop());
        let crashes = pod["status"]["containerStatuses"][0]["restartCount"].as_u64();
        (text(&pod["status"]["phase"]).into(), crashes.unwrap_or(0))
    }
}

fn waiting(helm: Program) -> Program {
    helm.args(["--wait", &format!("--timeout={}s", 2 * patience().as_secs())])
}

#[test]
fn the_shop_keeps_its_rows_through_every_step() {
    load_images();
    let shop = Shop { ns: Namespace::new() };
    let ns = &shop.ns;
    let (migrate, smoke_test) = (ns.named("shop-migrate"), ns.named("shop-smoke-test"));

    waiting(shop.upgrade(1)).ok();
    assert_eq!(smoke_test.get()["status"]["phase"], "Succeeded");
    shop.sign_up("Ada@example.com");
    assert_eq!(shop.rows(), "1\nAda@example.com|1");
    let passwords = || ["shop-admin", "shop-database"].map(|secret| ns.secret_data(secret)["PGPASSWORD"].take());
    let first_passwords = passwords();

    upgrade_holds_the_rollout_and_the_dump(&shop);
    shop.sign_up("ada@example.com");
    let rows = "2\nAda@example.com|1|example.com\nada@example.com|2|example.com";
    assert_eq!(shop.rows(), rows);
    thread::scope(|scope| {
        scope.spawn(|| each_tenant_is_migrated(&shop));
        a_preview_is_made_and_dropped(&shop);
    });

    // Version 3 makes the addresses equal, and then fails to make them unique.
    shop.upgrade(3).ok();
    let commands = migrate.fails(3)["commands"].take();
    assert_mentions(&migrate.logs("migrate").concat(), &["UPDATE 2", "is duplicated"]);
    assert_eq!(commands["restore"]["phase"], "Succeeded");
    assert_eq!(shop.rows(), rows);
    smoke_test.reason("DependencyFailed");
    assert_eq!([shop.worker(2).0, shop.worker(3).0], ["Running", "Pending"]);

    waiting(ns.helm(&["rollback", "shop"])).ok();
    migrate.succeeds(4);
    assert_eq!(shop.rows(), rows);

    ns.helm(&["uninstall", "shop", "--wait=legacy"]).ok();
    eventually("its Tasks are gone", || ns.list("tasks", "").iter().all(|task| !name(task).starts_with("shop-")));
    assert!(ns.list("configmaps", "baton.run/published-by").is_empty(), "a gate stayed open");

    shop.upgrade(2).ok();
    migrate.succeeds(1);
    assert_eq!(shop.query("SELECT count(*) FROM customers WHERE domain = 'example.com'"), "2");
    assert_eq!(passwords(), first_passwords);
}

#[test]
fn a_version_without_its_migration_is_refused() {
    let ns = Namespace::new();
    let unknown = ns.helm(&["template", "shop", "examples/postgres", "--set", "version=4"]).fails();
    assert_mentions(&unknown, &["version: there is no migrations/4.sql"]);
}

/// A lock on a table keeps the migration going for as long as the test needs.
fn upgrade_holds_the_rollout_and_the_dump(shop: &Shop) {
    let ns = &shop.ns;
    let (migrate, dump) = (ns.named("shop-migrate"), ns.named("nightly-dump"));
    let blocker = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    apply(ns, "nightly-dump");
    thread::scope(|scope| {
        let block = format!("BEGIN; LOCK migrations; SELECT pg_sleep({})", patience().as_secs());
        scope.spawn(move || shop.psql("shop", &block).output());
        eventually("the table is locked", || shop.query(&format!("SELECT count(*) {blocker}")) == "1");
        let upgrade = scope.spawn(|| waiting(shop.upgrade(2)).ok());
        migrate.wait("run 2", |status| status["run"]["number"] == 2);
        dump.request("run", "now");
        assert_mentions(&dump.reason("WaitingForLock"), &["shop-migrate"]);
        assert_eq!([shop.worker(1).0, shop.worker(2).0], ["Running", "Pending"]);
        assert!(!upgrade.is_finished());
        shop.query(&format!("SELECT pg_terminate_backend(pid) {blocker}"));
    });
    assert_eq!(shop.worker(2), ("Running".into(), 0));
    ns.named("shop-smoke-test").succeeds(2);
    eventually("the old worker is gone", || ns.list("pods", "app=shop,version=1").is_empty());

    let file = dump.succeeds(1)["commands"]["dump"]["outputs"]["file"].take();
    let mut restore = example("restore");
    restore["spec"]["params"]["DUMP"] = file;
    shop.query("DELETE FROM customers");
    ns.put("tasks", &restore);
    ns.named("restore").reason("AwaitingApproval");
    assert_eq!(shop.rows(), "2");
    ns.baton(&["approve", "restore", "restore", "--wait"]).ok();
    assert_eq!(shop.rows(), "2\nAda@example.com|1|example.com");
}

fn each_tenant_is_migrated(shop: &Shop) {
    shop.query(
        r#"CREATE SCHEMA tenant_a CREATE TABLE invoices (total int);
           CREATE SCHEMA "tenant_o'b; c" CREATE TABLE invoices (total int);
           CREATE SCHEMA other CREATE TABLE invoices (total int)"#,
    );
    apply(&shop.ns, "tenants");
    shop.ns.named("tenants").succeeds(1);
    let migrated = "SELECT table_schema FROM information_schema.columns WHERE column_name = 'currency' ORDER BY 1";
    assert_eq!(shop.query(migrated), "tenant_a\ntenant_o'b; c");
}

fn a_preview_is_made_and_dropped(shop: &Shop) {
    apply(&shop.ns, "preview-database");
    let task = shop.ns.named("preview-128");
    task.succeeds(1);
    assert_eq!(shop.psql("preview_128", "SELECT count(*) FROM customers").ok(), "2\n");
    task.delete();
    task.gone();
    assert_mentions(&shop.psql("preview_128", "SELECT").fails(), &["does not exist"]);
}
