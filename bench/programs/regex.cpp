// Input for the compilers: <regex> takes them long, and takes them deep.
#include <iostream>
#include <map>
#include <regex>
#include <string>

template <typename Text> static int count_matches(const Text &text, const Text &pattern)
{
    using Expression = std::basic_regex<typename Text::value_type>;
    using Matches = std::regex_iterator<typename Text::const_iterator>;
    const Expression expression(pattern, std::regex::icase);
    std::map<Text, int> seen;

    for (Matches match(text.begin(), text.end(), expression); match != Matches(); ++match)
        seen[std::regex_replace(match->str(), expression, text)]++;
    return static_cast<int>(seen.size()) + static_cast<int>(std::regex_match(text, expression));
}

int main(int count, char **arguments)
{
    std::cout << count_matches<std::string>(arguments[count - 1], "[a-z]+(\\d*)")
              << count_matches<std::wstring>(L"one 2 three", L"\\w+") << '\n';
}
