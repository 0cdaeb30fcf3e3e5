//! Checks every row, and that the rows together are those that were written.

use std::collections::BTreeMap;

use crate::{
    MasterId, Result, StoreError, Transaction,
    lineage::{ERA_GAP, read_digest, row_digest},
    schema::{Table, VERSION_COLUMN},
    sql::Row,
    transaction::stale_key,
};

/// A page is held in memory, with public keys of up to 1.3 MB, and is one turn of the write lock.
const PAGE_ROWS: usize = 64;
const MAX_PROBLEMS: usize = 100;

/// What a pass over a store or a backup found.
#[derive(Debug)]
pub struct Survey {
    /// The master key that seals new rows.
    pub active: MasterId,
    /// The number of names, destroyed ones included.
    pub keys: u64,
    /// The number of versions.
    pub versions: u64,
    /// How many good rows each master key seals.
    pub sealed_by: BTreeMap<MasterId, u64>,
    /// How many rows are missing, old copies, damaged, or sealed by a master key that the ring lacks.
    pub unreadable: u64,
    /// What is wrong with the first hundred of those.
    pub problems: Vec<String>,
}

impl Survey {
    fn new(active: MasterId) -> Self {
        Self {
            active,
            keys: 0,
            versions: 0,
            sealed_by: BTreeMap::new(),
            unreadable: 0,
            problems: Vec::new(),
        }
    }

    fn count(&mut self, table: Table, sealed_by: Result<MasterId>) {
        *self.rows(table) += 1;
        match sealed_by {
            Ok(master) => *self.sealed_by.entry(master).or_default() += 1,
            Err(problem) => self.report(&problem),
        }
    }

    fn report(&mut self, problem: &StoreError) {
        let problem = problem.to_string();
        if !self.problems.contains(&problem) {
            self.unreadable += 1;
            if self.problems.len() < MAX_PROBLEMS {
                self.problems.push(problem);
            }
        }
    }

    fn rows(&mut self, table: Table) -> &mut u64 {
        match table {
            Table::Keys => &mut self.keys,
            Table::Versions => &mut self.versions,
        }
    }
}

/// A walk through a table, in the order of its primary key.
#[derive(Clone)]
pub(crate) struct Cursor {
    pub(crate) table: Table,
    after: Row,
    pub(crate) ended: bool,
}

impl Cursor {
    pub(crate) fn new(table: Table) -> Self {
        Self {
            table,
            after: Vec::new(),
            ended: false,
        }
    }

    pub(crate) async fn page(&mut self, transaction: &mut Transaction<'_>) -> Result<Vec<Row>> {
        let (key, holders) = (self.table.primary_key(), self.table.place_holders());
        let start = match self.after.is_empty() {
            true => "TRUE".into(),
            false => format!("({key}) > ({holders})"),
        };
        let filter = format!("{start} ORDER BY {key} LIMIT {PAGE_ROWS}");
        let rows = (transaction.select(self.table, true, &filter, self.after.clone())).await?;
        let last = rows.last().map(|row| self.table.place_of(row));
        self.ended = rows.len() < PAGE_ROWS || last.as_ref() == Some(&self.after);
        self.after = last.unwrap_or_default();
        Ok(rows)
    }
}

fn missing(name: &str, version: i64) -> StoreError {
    let what = format!("version {version} of key {name:.128?}");
    StoreError::damaged(what, "its row is missing")
}

impl Transaction<'_> {
    /// Checks every row, and shows each to `visit` whatever its state.
    pub(crate) async fn survey(
        &mut self,
        mut visit: impl FnMut(Table, Row) -> Result<()>,
    ) -> Result<Survey> {
        let (mut survey, mut sum) = (Survey::new(self.header.master), 0u128);
        let mut written = self.last_writes().await?;
        let (mut gaps, mut last) = (Vec::new(), (String::new(), 0));
        for table in Table::ALL {
            let mut cursor = Cursor::new(table);
            while !cursor.ended {
                for row in cursor.page(self).await? {
                    let (name, digest) = (row[0].text().unwrap_or(""), row_digest(table, &row));
                    sum = sum.wrapping_add(digest);
                    let opened = if table == Table::Keys {
                        let is_stale = written.remove(name).is_some_and(|it| it != digest);
                        self.open_key(&row).and_then(|(_, opened)| match is_stale {
                            true => Err(stale_key(name)),
                            false => Ok(opened),
                        })
                    } else {
                        let version = row[VERSION_COLUMN].integer::<u32>().unwrap_or(0);
                        if last.0 == name && (2..ERA_GAP).contains(&version.wrapping_sub(last.1)) {
                            gaps.push(missing(name, i64::from(last.1) + 1));
                            gaps.truncate(MAX_PROBLEMS);
                        }
                        last = (name.into(), version);
                        self.open_version(&row).map(|(_, opened)| opened)
                    };
                    survey.count(table, opened.map(|opened| opened.master));
                    visit(table, row)?;
                }
            }
            if self.count(table).await? != *survey.rows(table) {
                let sign = "its index and its rows disagree";
                return Err(StoreError::damaged(table.name(), sign));
            }
        }
        (written.keys()).for_each(|name| survey.report(&stale_key(name)));
        (self.find_strays().await?.iter()).for_each(|problem| survey.report(problem));
        if sum != self.header.lineage.digest {
            // A restore of schema 1 could leave gaps, so they count only now.
            gaps.iter().for_each(|gap| survey.report(gap));
            if survey.unreadable == 0 {
                let sign = "a row is missing, or is an old copy";
                survey.report(&StoreError::damaged("the key store", sign));
            }
        }
        Ok(survey)
    }

    /// The digest of each key's row at its last write, as far as the history goes back.
    async fn last_writes(&mut self) -> Result<BTreeMap<String, u128>> {
        let statement = "SELECT name, digest FROM kempool_history WHERE name <> '' \
                         ORDER BY revision";
        let rows = self.session.query(statement, vec![]).await?;
        let pair = |row: &Row| Some((row[0].text()?.into(), read_digest(&row[1])?));
        let mut last = BTreeMap::new();
        last.extend(rows.iter().filter_map(pair));
        Ok(last)
    }

    /// Keys that lack their first or latest version, and versions that their key does not know.
    async fn find_strays(&mut self) -> Result<Vec<StoreError>> {
        let lacking = |column| {
            format!(
                "SELECT name, {column} FROM kempool_keys AS k WHERE state <> 'destroyed' \
                 AND NOT EXISTS (SELECT 1 FROM kempool_versions AS v \
                 WHERE v.name = k.name AND v.version = k.{column})"
            )
        };
        let statement = format!(
            "{} UNION {} UNION SELECT name, CAST(0 AS BIGINT) FROM kempool_versions AS v \
             WHERE NOT EXISTS (SELECT 1 FROM kempool_keys AS k WHERE k.name = v.name \
             AND k.state <> 'destroyed' AND v.version <= k.latest_version) \
             LIMIT {MAX_PROBLEMS}",
            lacking("first_version"),
            lacking("latest_version"),
        );
        let problem = |row: &Row| match (row[0].text().unwrap_or("?"), row[1].integer()) {
            (name, None | Some(0)) => stale_key(name),
            (name, Some(version)) => missing(name, version),
        };
        let rows = self.session.query(&statement, vec![]).await?;
        Ok(rows.iter().map(problem).collect())
    }

    /// Makes the header's digest and highest number those of the rows as they are.
    pub(crate) async fn take_stock(&mut self) -> Result<()> {
        self.header.lineage.digest = 0;
        for table in Table::ALL {
            let mut cursor = Cursor::new(table);
            while !cursor.ended {
                for row in cursor.page(self).await? {
                    let given = match table {
                        Table::Keys => self.open_key(&row).map(|it| it.0.next_version - 1),
                        Table::Versions => self.open_version(&row).map(|it| it.0.version),
                    };
                    let lineage = &mut self.header.lineage;
                    lineage.digest = lineage.digest.wrapping_add(row_digest(table, &row));
                    lineage.highest_version = lineage.highest_version.max(given.unwrap_or(0));
                }
            }
        }
        Ok(())
    }

    pub(crate) async fn count(&mut self, table: Table) -> Result<u64> {
        let statement = format!("SELECT count(*) FROM {}", table.name());
        let rows = self.session.query(&statement, vec![]).await?;
        Ok(rows.first().and_then(|row| row[0].integer()).unwrap_or(0))
    }
}
