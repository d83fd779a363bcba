import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.Arrays;

/** Usage: PrintRows URL SETUP ARGUMENT,... QUERY...: prints each query's rows for each argument. */
class PrintRows {
    private static final int FETCH_SIZE = 13;

    public static void main(String[] args) throws SQLException {
        try (Connection connection = DriverManager.getConnection(args[0])) {
            // The driver fetches in portions only inside a transaction.
            connection.setAutoCommit(false);
            connection.createStatement().execute(args[1]);
            for (String query : Arrays.copyOfRange(args, 3, args.length)) {
                PreparedStatement statement = connection.prepareStatement(query);
                statement.setFetchSize(FETCH_SIZE);
                for (String argument : args[2].split(",")) {
                    statement.setInt(1, Integer.parseInt(argument));
                    print(statement.executeQuery());
                }
            }
        }
    }

    private static void print(ResultSet rows) throws SQLException {
        while (rows.next()) {
            StringBuilder line = new StringBuilder();
            for (int column = 1; column <= rows.getMetaData().getColumnCount(); column++) {
                line.append(rows.getObject(column)).append('|');
            }
            System.out.println(line);
        }
    }
}
