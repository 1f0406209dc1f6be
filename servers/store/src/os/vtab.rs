//! Presents a safe [`Table`] to SQLite as a read-only virtual table.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_int};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use rusqlite::types::{Value, ValueRef};
use rusqlite::vtab::{
    Context, Filters, IndexInfo, Module, VTab, VTabConnection, VTabCursor, sqlite3_vtab,
    sqlite3_vtab_cursor,
};
use rusqlite::{Connection, Error, Result};

use crate::error;

pub type Rows<'a, Row> = Box<dyn Iterator<Item = error::Result<Row>> + 'a>;

pub trait Table: Send + Sync + 'static {
    type Row;

    /// A `CREATE TABLE … WITHOUT ROWID` statement.
    fn declaration(&self) -> String;
    /// Chooses the constraints that [`Table::rows`] will receive, and numbers that plan.
    fn plan(&self, request: &mut IndexInfo) -> Result<()>;
    fn rows(&self, plan: c_int, arguments: &[ValueRef]) -> error::Result<Rows<'_, Self::Row>>;
    fn cell(&self, row: &Self::Row, column: usize) -> error::Result<Value>;
}

pub fn register<T: Table>(connection: &Connection, name: &str, table: T) -> Result<()> {
    let shared = AssertUnwindSafe(Arc::new(table));
    connection.create_module(name, Adapter::<T>::MODULE, Some(shared))
}

fn module_error(error: impl ToString) -> Error {
    Error::ModuleError(error.to_string())
}

#[repr(C)]
struct Adapter<T> {
    base: sqlite3_vtab,
    table: Arc<T>,
}

impl<T: Table> Adapter<T> {
    const MODULE: &'static Module<Self> = &Module::eponymous_only_module().without_rowid();
}

// SAFETY: only SQLite touches the pointers in `base`, on the thread that has the connection.
unsafe impl<T: Table> Send for Adapter<T> {}

// SAFETY: the type is `repr(C)` and starts with `sqlite3_vtab`.
unsafe impl<T: Table> VTab for Adapter<T> {
    type Aux = AssertUnwindSafe<Arc<T>>;
    type Cursor<'a> = Cursor<'a, T>;

    fn connect(
        _: &mut VTabConnection,
        table: Option<&Self::Aux>,
        _: &str,
        _: &str,
        _: &str,
        _: &[&str],
    ) -> Result<(Cow<'static, CStr>, Self)> {
        let table = Arc::clone(table.ok_or_else(|| module_error("the table is not registered"))?);
        let declaration = CString::new(table.declaration())?;
        Ok((declaration.into(), Self { base: sqlite3_vtab::default(), table }))
    }

    fn best_index(&self, request: &mut IndexInfo) -> Result<bool> {
        self.table.plan(request).map(|()| true)
    }

    fn open(&self) -> Result<Cursor<'_, T>> {
        let base = sqlite3_vtab_cursor::default();
        Ok(Cursor { base, table: &self.table, rows: Box::new(std::iter::empty()), row: None })
    }
}

#[repr(C)]
struct Cursor<'a, T: Table> {
    base: sqlite3_vtab_cursor,
    table: &'a T,
    rows: Rows<'a, T::Row>,
    row: Option<T::Row>,
}

// SAFETY: the type is `repr(C)` and starts with `sqlite3_vtab_cursor`.
unsafe impl<T: Table> VTabCursor for Cursor<'_, T> {
    fn filter(&mut self, plan: c_int, _: Option<&CStr>, arguments: &Filters) -> Result<()> {
        let arguments: Vec<_> = arguments.iter().collect();
        self.rows = self.table.rows(plan, &arguments).map_err(module_error)?;
        VTabCursor::next(self)
    }

    fn next(&mut self) -> Result<()> {
        self.row = self.rows.next().transpose().map_err(module_error)?;
        Ok(())
    }

    fn eof(&self) -> bool {
        self.row.is_none()
    }

    fn column(&self, context: &mut Context, column: c_int) -> Result<()> {
        let row = self.row.as_ref().ok_or_else(|| module_error("the cursor has no row"))?;
        let column = usize::try_from(column).map_err(module_error)?;
        context.set_result(self.table.cell(row, column).map_err(module_error)?)
    }

    fn rowid(&self) -> Result<i64> {
        Err(module_error("the table has no rowid"))
    }
}
